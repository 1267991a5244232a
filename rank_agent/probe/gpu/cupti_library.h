// CUPTI's functions, from the copy that the job has loaded, since two copies collide.
#pragma once

#include <cupti.h>

#include <string>
#include <string_view>

namespace hangscope::probe {

// Whether the process has a library whose file name begins so.
bool IsLoaded(std::string_view beginning);

class Cupti {
 public:
  // Never starts CUDA, and never unloads CUPTI. Throws std::runtime_error, which says why.
  Cupti();

  // Throws std::runtime_error unless the result is success.
  void Check(CUptiResult result, const std::string& doing) const;
  // Whether any of its functions has been called in this process. Older versions cannot tell.
  bool HasUser() const;

 private:
  void* Find(const char* name) const;

  void* const library_;

 public:
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member
#define HANGSCOPE_CUPTI(member, name) \
  decltype(&(name)) const member = reinterpret_cast<decltype(&(name))>(Find(#name))
  HANGSCOPE_CUPTI(get_version, cuptiGetVersion);
  HANGSCOPE_CUPTI(get_result_string, cuptiGetResultString);
  HANGSCOPE_CUPTI(get_callback_name, cuptiGetCallbackName);
  HANGSCOPE_CUPTI(subscribe, cuptiSubscribe);
  HANGSCOPE_CUPTI(unsubscribe, cuptiUnsubscribe);
  HANGSCOPE_CUPTI(get_thread_id_type, cuptiGetThreadIdType);
  HANGSCOPE_CUPTI(set_thread_id_type, cuptiSetThreadIdType);
  HANGSCOPE_CUPTI(register_clock, cuptiActivityRegisterTimestampCallback);
  HANGSCOPE_CUPTI(register_buffers, cuptiActivityRegisterCallbacks);
  HANGSCOPE_CUPTI(enable, cuptiActivityEnable);
  HANGSCOPE_CUPTI(disable, cuptiActivityDisable);
  HANGSCOPE_CUPTI(flush, cuptiActivityFlushAll);
  HANGSCOPE_CUPTI(next_record, cuptiActivityGetNextRecord);
  HANGSCOPE_CUPTI(dropped_records, cuptiActivityGetNumDroppedRecords);
#undef HANGSCOPE_CUPTI
};

}  // namespace hangscope::probe

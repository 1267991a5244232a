#include "rank_agent/probe/cuda_guest.h"

#include <dlfcn.h>

namespace hangscope::probe {
namespace {

// The driver API's types are ints and opaque pointers, so its header is not needed.
template <typename... Args>
bool Call(void* driver, const char* name, Args... args) {
  auto* function =
      driver == nullptr ? nullptr : reinterpret_cast<int (*)(Args...)>(dlsym(driver, name));
  return function != nullptr && function(args...) == 0;
}

}  // namespace

CudaGuest::CudaGuest() : driver_(dlopen("libcuda.so.1", RTLD_NOLOAD | RTLD_LAZY)) {
  int count = 0;
  if (!Call(driver_, "cuDeviceGetCount", &count)) return;
  for (int ordinal = 0; ordinal < count && retained_device_ < 0; ++ordinal) {
    int device = 0;
    unsigned flags = 0;
    int active = 0;
    void* context = nullptr;
    if (Call(driver_, "cuDeviceGet", &device, ordinal) &&
        Call(driver_, "cuDevicePrimaryCtxGetState", device, &flags, &active) && active != 0 &&
        Call(driver_, "cuDevicePrimaryCtxRetain", &context, device)) {
      retained_device_ = device;
      Call(driver_, "cuCtxSetCurrent", context);
    }
  }
  int mode = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
  Call(driver_, "cuThreadExchangeStreamCaptureMode", &mode);
}

CudaGuest::~CudaGuest() {
  if (retained_device_ < 0) return;
  Call(driver_, "cuCtxSetCurrent", static_cast<void*>(nullptr));
  Call(driver_, "cuDevicePrimaryCtxRelease_v2", retained_device_);
}

}  // namespace hangscope::probe

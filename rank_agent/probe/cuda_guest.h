// Makes the calling thread a harmless user of CUDA while it exists. A dump queries the job's CUDA
// events, and from a fresh thread that would break a graph capture under way, and could create a
// context on GPU 0. Does nothing in a process that has not loaded the driver.
#pragma once

namespace hangscope::probe {

class CudaGuest {
 public:
  CudaGuest();
  CudaGuest(const CudaGuest&) = delete;
  ~CudaGuest();

 private:
  void* const driver_;
  int retained_device_ = -1;
};

}  // namespace hangscope::probe

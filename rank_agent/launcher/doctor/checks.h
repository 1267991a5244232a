// The doctor's checks. Each tries the thing itself where it can, and changes nothing on the host.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rank_agent/launcher/doctor/doctor.h"

namespace hangscope::doctor {

// After a warning hangscope works, with something missing.
enum class Outcome { kOk, kSkipped, kWarning, kFailed };

struct Check {
  Outcome outcome;
  std::string detail;
  std::string remedy;
};

// These may throw Error, which fails the check.
Check CheckInstallation();
Check CheckPermission();
Check CheckKey(const DoctorOptions& options);
Check CheckBroker(const DoctorOptions& options);
Check CheckJobList();
Check CheckDescriptors();

// What checkup.py says of its interpreter, by name.
using Facts = std::map<std::string, std::string>;

// One rank of the job's Python, run under the launcher and asked as any job would be.
struct Trial {
  Check python;
  Check torch{Outcome::kSkipped, "it needs Python"};
  Check recorder{Outcome::kSkipped, "it needs PyTorch"};
  Facts facts;
};
Trial RunTrial(const DoctorOptions& options);

Check CheckGpuSupport();
Check CheckDriver();
Check CheckNvml();
Check CheckCupti(const Facts& facts);
Check CheckNccl(const Facts& facts);

}  // namespace hangscope::doctor

// The watchdog's output. It may go to a file on a hung file system or to a pipe that nobody reads,
// and that must hold up neither the --on-incident command nor the end of the job.
#pragma once

#include <string>
#include <string_view>

namespace hangscope {

// Waits up to 2 s. Text that is held up is written later, in order, as far as a megabyte holds it.
void Print(int fd, std::string text);
// As Warn, through Print.
void Remark(std::string_view line);

}  // namespace hangscope

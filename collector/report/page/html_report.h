// report.html: the page's views of one snapshot, in a file that needs no server.
#pragma once

#include <string>

#include "collector/report/words/diagnosis.h"

namespace hangscope {

std::string HtmlReport(const Snapshot& snapshot, const Diagnosis& diagnosis);

}  // namespace hangscope

// Decides whose each dump is, and checks that against what it holds. Both calls throw Error.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "collector/gather/files/dump_file.h"

namespace hangscope {

// Gives each the number in its name, less one where the names count from 1.
void NumberDumps(std::vector<DumpFile>& dumps, std::vector<std::string>& notes);

// For the numbered dumps of one run. Passes over second copies.
std::map<Rank, DumpFile*> OwnersOf(const std::vector<DumpFile*>& dumps,
                                   std::vector<std::string>& notes);

}  // namespace hangscope

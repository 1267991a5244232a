#include "rank_agent/launcher/nccl_plugin.h"

#include <fmt/core.h>

#include "rank_agent/launcher/installation.h"
#include "rank_agent/probe/gpu/nccl_abi.h"
#include "schemas/base/system.h"
#include "schemas/base/text.h"

namespace hangscope {
namespace {

constexpr char kVariable[] = "NCCL_PROFILER_PLUGIN";

std::optional<std::string> FileThatSets(std::string_view variable) {
  const std::string personal =
      Setting("NCCL_CONF_FILE").value_or(Setting("HOME").value_or("") + "/.nccl.conf");
  for (const std::string& file : {personal, std::string("/etc/nccl.conf")}) {
    const std::string text = "\n" + ReadFile(file, 1 << 20).value_or("");
    if (text.find(fmt::format("\n{}=", variable)) != std::string::npos) return file;
  }
  return std::nullopt;
}

// Where the user has chosen a plugin, if anywhere.
std::optional<std::string> UsersChoice(const std::string& ours) {
  if (const auto value = Setting(kVariable))
    return value == ours ? std::nullopt : std::optional(fmt::format("{}={}", kVariable, *value));
  if (auto file = FileThatSets(kVariable)) return file;
  const std::string folders = Setting("LD_LIBRARY_PATH").value_or("");
  for (const std::string_view folder : Split(folders, ':')) {
    std::string by_default = fmt::format("{}/libnccl-profiler.so", folder);
    if (access(by_default.c_str(), F_OK) == 0) return by_default;
  }
  return std::nullopt;
}

}  // namespace

void AddNcclPlugin(Environment& additions) {
  const std::string ours = InstalledFile("../lib/libhangscope.so");
  if (const auto choice = UsersChoice(ours)) {
    Warn(fmt::format("--nccl does nothing, since {} already chooses NCCL's one profiler plugin",
                     *choice));
    return;
  }
  additions[kVariable] = ours;
  // Otherwise NCCL 2.29 and later tell a plugin of no broadcast.
  if (!Setting(nccl::kFusedBroadcasts) && !FileThatSets(nccl::kFusedBroadcasts))
    additions[nccl::kFusedBroadcasts] = "0";
}

}  // namespace hangscope

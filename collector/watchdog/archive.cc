#include "collector/watchdog/archive.h"

#include <algorithm>

#include "broker/client/runtime_folder.h"
#include "collector/analysis/verdict/attribution.h"
#include "collector/gather/files/saved_snapshot.h"
#include "schemas/base/error.h"
#include "schemas/base/system.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kPatienceToList = 1s;

// A large job's files take seconds to make.
Duration PatienceFor(const Snapshot& snapshot) {
  return FromSeconds(5 + snapshot.world_size / 1000.0);
}

std::optional<fs::path> StateFolder() {
  if (const auto state = Setting("XDG_STATE_HOME")) return fs::path(*state) / "hangscope";
  if (const auto home = Setting("HOME")) return fs::path(*home) / ".local/state/hangscope";
  return std::nullopt;
}

}  // namespace

Archive::Archive(const std::string& output, const std::string& subfolder,
                 IncidentStore::Limits limits) {
  const auto add = [&](const fs::path& place, bool in_runtime_folder) {
    std::error_code no_working_folder;
    fs::path root = fs::absolute(place, no_working_folder);
    if (no_working_folder) root = place;
    if (!subfolder.empty()) root /= subfolder;
    places_.emplace_back(new Place{root, {root, limits}, in_runtime_folder});
  };
  add(output, false);
  if (const auto state = StateFolder()) add(*state, false);
  add(RuntimeFolderPath() / "incidents", true);
}

Archive::Saved Archive::Add(const Snapshot& snapshot, const Diagnosis& diagnosis,
                            const std::string& job) {
  const auto evidence = std::make_shared<const Snapshot>(snapshot);
  std::string trouble;
  for (const std::shared_ptr<Place>& place : places_) {
    try {
      const auto added = place->errands.Fetch(PatienceFor(snapshot), [=] {
        if (place->in_runtime_folder) MakeRuntimeFolder();
        return place->store.Add(*evidence, diagnosis, job);
      });
      if (!added)
        throw Error("cannot save in {} (its file system does not answer)", place->root.string());
      return {*added, trouble};
    } catch (const std::exception& error) {
      if (trouble.empty()) trouble = error.what();
    }
  }
  return {{}, trouble};
}

bool Archive::Holds(const Snapshot& snapshot, const Diagnosis& diagnosis, const std::string& job) {
  const std::vector<fs::path> folders = Folders(IncidentFilter{job});
  if (folders.empty()) return false;
  auto compare = [=] { return IsSameIncident(folders.front(), snapshot, diagnosis); };
  return Errands().Fetch(PatienceFor(snapshot), std::move(compare)).value_or(false);
}

bool Archive::EndsWith(const std::string& signature) try {
  if (signature.empty()) return false;
  const std::vector<fs::path> folders = Folders(std::nullopt);
  const auto read = [=] {
    return SignatureOfDeath(Judge(LoadSnapshot({folders.front()}).value()));
  };
  return !folders.empty() && Errands().Fetch(kPatienceToList, read) == signature;
} catch (const std::exception&) {
  return false;
}

std::vector<fs::path> Archive::Folders(const std::optional<IncidentFilter>& filter) {
  std::vector<fs::path> folders;
  for (const std::shared_ptr<Place>& place : places_) {
    // Every job of the user's falls back to the other places.
    if (!filter && place != places_.front()) break;
    const auto found =
        place->listings.Fetch(kPatienceToList, [=] { return IncidentsIn(place->root, filter); });
    if (!found) continue;
    folders.insert(folders.end(), found->begin(), found->end());
    if (folders.size() > found->size())
      std::ranges::stable_sort(folders, std::greater(), &fs::path::filename);
  }
  return folders;
}

}  // namespace hangscope

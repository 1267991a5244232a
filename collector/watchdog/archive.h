// Where a run's incidents are kept: in the first place that takes them, of --output, the user's
// state folder and the runtime folder. No call waits for a hung file system for more than seconds.
#pragma once

#include <memory>

#include "collector/watchdog/errands.h"
#include "collector/watchdog/incident_store.h"

namespace hangscope {

class Archive {
 public:
  // `subfolder`, if not empty, is used in each place.
  Archive(const std::string& output, const std::string& subfolder, IncidentStore::Limits limits);

  struct Saved : IncidentStore::Added {  // with no folder if every place failed
    std::string trouble;                 // why it is not in --output
  };
  // These are for one thread.
  Saved Add(const Snapshot& snapshot, const Diagnosis& diagnosis, const std::string& job);
  // Whether an earlier watchdog of the job has saved this.
  bool Holds(const Snapshot& snapshot, const Diagnosis& diagnosis, const std::string& job);
  // Whether the latest incident in --output, of whatever run, is a death with this signature.
  bool EndsWith(const std::string& signature);

  // Those in the places that answer, the newest first. Any thread may call it.
  std::vector<std::filesystem::path> Folders(const std::optional<IncidentFilter>& filter);

 private:
  struct Place {
    std::filesystem::path root;
    IncidentStore store;
    bool in_runtime_folder = false;
    Errands errands;
    Errands listings;  // apart, so that a slow one does not cost an incident its place
  };

  // Shared with errands that are overdue.
  std::vector<std::shared_ptr<Place>> places_;
};

}  // namespace hangscope

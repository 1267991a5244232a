#include <fstream>

#include "collector/report/snapshot_folder.h"
#include "collector/watchdog/dated_names.h"
#include "collector/watchdog/incident_store.h"
#include "tests/matchers.h"

namespace hangscope {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class Incidents : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { fs::remove_all(root_); }

  static IncidentStore::Added Add(IncidentStore& store, const std::string& job = "job") {
    const Snapshot snapshot{.world_size = 1, .looks = {Look{}}};
    return store.Add(snapshot, Diagnose(snapshot), job);
  }

  std::string root_ = testing::TempDir() + "incidents-XXXXXX";
};

TEST_F(Incidents, ACrashLoopKeepsItsFirstAndItsLatest) {
  IncidentStore store(root_, {.first = 1, .latest = 1});
  const fs::path first = Add(store).folder;
  const fs::path second = Add(store).folder;
  const auto [third, removed] = Add(store);
  EXPECT_THAT(removed, ElementsAre(second));
  EXPECT_THAT(IncidentsIn(root_, {}), UnorderedElementsAre(first, third));
}

TEST_F(Incidents, AnotherRunsAreLeftAlone) {
  IncidentStore earlier(root_, {.latest = 1});
  const fs::path theirs = Add(earlier).folder;
  IncidentStore store(root_, {.latest = 1});
  Add(store);
  const fs::path ours = Add(store).folder;
  EXPECT_THAT(IncidentsIn(root_, {}), UnorderedElementsAre(theirs, ours));
}

TEST_F(Incidents, OneThatTheUserHasWrittenInStaysWhole) {
  IncidentStore store(root_, {.latest = 1});
  for (const char* file : {"notes.md", "report.txt"}) {
    const fs::path folder = Add(store).folder;
    std::ofstream(folder / file, std::ios::app) << "what I found";
    EXPECT_THAT(Add(store).removed, IsEmpty());
    EXPECT_TRUE(fs::exists(folder / file) && fs::exists(folder / "verdict.json"));
  }
}

TEST_F(Incidents, AreToldApartByJobAndByRun) {
  IncidentStore store(root_, {.latest = 9});
  const fs::path ours = Add(store, "ours").folder;
  Add(store, "theirs");
  EXPECT_THAT(IncidentsIn(root_, IncidentFilter{"ours"}), ElementsAre(ours));
  EXPECT_THAT(IncidentsIn(root_, IncidentFilter{"ours", time(nullptr) + 1}), IsEmpty());
}

TEST_F(Incidents, ANameThatAnotherJobTakesMeanwhileIsPassedOver) {
  const fs::path theirs = root_ + "/run";
  const auto save = [&](const fs::path& folder) {
    if (folder == theirs) SaveFolder(theirs, {{"theirs", ""}});
    SaveFolder(folder, {{"ours", ""}});
  };
  EXPECT_EQ(MakeUnderFreeName(theirs, "", save), root_ + "/run-2");
  EXPECT_THAT(ErrorOf([&] { MakeUnderFreeName(theirs / "theirs/run", "", save); }),
              HasSubstr("cannot save"));
}

}  // namespace
}  // namespace hangscope

// `hangscope`: the launcher's command line.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "broker/client/key.h"
#include "rank_agent/launcher/job.h"
#include "rank_agent/launcher/launcher.h"
#include "schemas/command_line.h"
#include "schemas/error.h"
#include "schemas/system.h"

namespace hangscope {
namespace {

int Keygen() {
  try {
    const bool created = CreateKeyIfMissing();
    LoadKey();
    fmt::print("{} {}\nCopy it to the same place on every host that does not share this folder.\n",
               created ? "Created the key" : "Kept the existing key",
               Printable(KeyPath().string()));
  } catch (const Error& error) {
    Warn(error.what());
    return kExitCannotRun;
  }
  return kExitNothingWrong;
}

int Main(std::span<char*> words) {
  const auto separator = std::ranges::find(words, std::string_view("--"));
  const std::span own_words(words.begin(), separator);
  const std::vector<std::string> command(std::min(separator + 1, words.end()), words.end());
  if (!command.empty() && Setting("HANGSCOPE_DISABLE").value_or("0") != "0") Exec(command);

  std::string broker;
  CLI::App app(
      "Runs a distributed job so that `collector` can ask it where it hangs:\n"
      "  hangscope [OPTIONS] -- torchrun --nproc-per-node 4 train.py\n"
      "The job's input, output, signals and exit status stay as they are.",
      "hangscope");
  app.add_option("--broker", broker,
                 "The broker's address (default: HANGSCOPE_BROKER, or derived from the job's own)")
      ->type_name("HOST:PORT");
  const CLI::App* keygen =
      app.add_subcommand("keygen", "Create the key that admits programs to the bus");
  app.prefix_command();
  if (const auto status = ParseCommandLine(app, static_cast<int>(own_words.size()), words.data())) {
    return *status;
  }
  if (const auto rest = app.remaining(); !rest.empty()) {
    Warn(fmt::format("'{}' is not ours: put the job after --, as in `hangscope -- torchrun ...`",
                     rest[0]));
    return kExitCannotRun;
  }
  if (keygen->parsed()) return Keygen();
  if (command.empty()) {
    Warn("no command to run: write `hangscope -- torchrun ...`, or see `hangscope --help`");
    return kExitCannotRun;
  }
  Launch(broker, command, own_words);
}

}  // namespace
}  // namespace hangscope

int main(int argc, char** argv) {
  return hangscope::Main({argv, static_cast<size_t>(argc)});
}

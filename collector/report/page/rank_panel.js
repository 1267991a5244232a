// One rank's process, stacks and collectives, in a dialog at the side.
import { callCode } from "#collectives.js";
import { checkbox, empty, h, put, putIfChanged, row, table } from "#dom.js";
import { ago, bytes, capital, duration } from "#format.js";
import { job } from "#job.js";
import * as ranks from "#ranks.js";
import { openRank } from "#route.js";
import { ask } from "#server.js";
import { stackTree } from "#stack_tree.js";
import { NATIVE_HINT } from "#stacks.js";
import { stateOf, tag } from "#states.js";
import { factList, prose } from "#verdict.js";

// What the last look says of a rank that cannot be asked.
function remembered(rank) {
  if (job.ranks?.[rank]) return job.ranks[rank];
  const view = job.picture?.stacks ?? { frames: [], stacks: [] };
  const host = job.hosts.find(([, members]) => ranks.has(members, rank))?.[0];
  const stacks = view.stacks
    .filter((stack) => ranks.has(stack.ranks, rank))
    .map(({ usage, ...stack }) => stack);
  return { process: { host }, stacks: { ...view, stacks, unanswered: [] }, records: null };
}

function processFacts({ process, stacks }) {
  const { host, pid, state, joined, restarts, heard_seconds, ending } = process ?? {};
  const usage = stacks.stacks.find((stack) => stack.usage)?.usage;
  return factList([
    ["Host", host],
    ["Process", pid > 0 && `${pid}, ${state}${joined ? "" : ", in no process group yet"}`],
    ["Ending", ending],
    ["Restarts", restarts > 0 && String(restarts)],
    ["Last heard", heard_seconds > 3 && ago(heard_seconds)],
    ["Memory", usage && bytes(usage.memory_bytes)],
    [
      "Work",
      usage &&
        `${duration(usage.cpu_ms / 1000)} of CPU and ${bytes(usage.io_bytes)} of I/O in ${duration(usage.interval_ms / 1000)}`,
    ],
  ]);
}

function records({ records: list, without_records = [] }) {
  if (!list)
    return empty(
      "Not at hand for this rank",
      "The Collectives view has the groups nearest to the cause.",
    );
  if (list.length === 0)
    return empty("None recorded", without_records.map((item) => capital(item.reason)).join(". "));
  const line = (record) =>
    row(
      {},
      `#${record.sequence}`,
      [callCode(record), h("div.muted", {}, record.group)],
      record.finished ? "finished" : tag("waiting", "unfinished"),
      record.age_seconds !== null &&
        h("span.muted.whole", {}, `${duration(record.age_seconds)} ago`),
    );
  return table(["Number", "Call", "State", "Entered"], list.toReversed().map(line));
}

function details(rank, view, native) {
  const finding = job.picture?.findings.find((one) => ranks.has(one.culprits, rank));
  return [
    finding && h("p", {}, finding.summary),
    processFacts(view),
    h("h3", {}, "Stacks"),
    view.stacks.unanswered.map((item) => h("p.problem", {}, prose(capital(item.reason)))),
    view.stacks.unanswered.length === 0 && stackTree(view.stacks, { alone: true, native }),
    h("h3", {}, "Collectives, newest first"),
    records(view),
  ];
}

export function rankPanel() {
  const title = h("h2", { id: "rank-title" });
  const state = h("span.grow");
  const content = h("div.content");
  const native = checkbox("Native frames", { onchange: load }, NATIVE_HINT);
  const refresh = h("button", { type: "button", onclick: load, hidden: job.saved }, "Refresh");
  const close = h(
    "button",
    { type: "button", autofocus: true, onclick: () => element.close() },
    "Close",
  );
  const element = h(
    "dialog.panel",
    { "aria-labelledby": "rank-title" },
    h("header", {}, title, state, native, refresh, close),
    content,
  );
  let shown = null;
  let asked = 0;

  async function load() {
    const [rank, turn, wanted] = [shown, ++asked, native.control.checked];
    if (job.saved || job.problem) return put(content, details(rank, remembered(rank), wanted));
    refresh.ariaBusy = "true";
    const view = await ask("view/rank", { ranks: String(rank), native: wanted }).catch(
      (error) => error,
    );
    if (turn !== asked) return;
    refresh.ariaBusy = null;
    const failed = view instanceof Error;
    put(
      content,
      failed && h("p.problem", {}, capital(view.message)),
      details(rank, failed ? remembered(rank) : view, wanted),
    );
  }

  function update(rank) {
    const its = rank !== null && rank < job.world_size && stateOf(job.states, rank);
    putIfChanged(state, its, () => its && tag(its));
    if (rank === shown || (rank !== null && !job.world_size)) return;
    shown = rank;
    if (rank === null) return element.close();
    const exists = rank < job.world_size || ranks.worldOf(rank);
    put(title, capital(ranks.label(String(rank))));
    put(content, empty(exists ? "Asking the rank" : "The job has no such rank"));
    if (!element.open) element.showModal();
    if (exists) load();
  }

  element.addEventListener("close", () => shown !== null && !element.open && openRank(null));
  element.addEventListener("click", (event) => event.target === element && element.close());
  return { element, update };
}

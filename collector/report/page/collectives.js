// Collectives by group and sequence number, as of the last look.
import { card, empty, h, putIfChanged, row, table } from "#dom.js";
import { number, plural } from "#format.js";
import { job } from "#job.js";
import * as ranks from "#ranks.js";
import { rankButton } from "#route.js";
import { blameOf, tag } from "#states.js";
import { lookControl, unansweredList } from "#verdict.js";

const GROUPS_OPEN = 4;

export const callCode = ({ operation, inputs }) =>
  h("code", {}, operation, " ", h("span.muted", {}, inputs));

function members(some, key) {
  if (!some) return h("span.muted", {}, "–");
  return some === "all" ? "all members" : rankButton(some, undefined, key);
}

function calls(item, key) {
  const line = (call) =>
    h("div", {}, callCode(call), item.calls.length > 1 && [" on ", members(call.ranks, key)]);
  return [
    item.calls.map(line),
    item.more_calls > 0 && `and ${plural(item.more_calls, "more variant")}`,
  ];
}

function rowsOf(group, name) {
  return group.rows.map((item, i) => {
    const key = `${name} ${item.sequence}`;
    const parts = item.sequence === group.divergence?.sequence;
    const blame = parts && blameOf(job.states, group.members);
    const cells = ["finished", "inside", "missing", "unknown"].map((column) =>
      members(item[column], `${key} ${column}`),
    );
    const note =
      parts &&
      h("div.parting", {}, tag(blame || "suspect", "First divergence"), group.divergence.why);
    return [
      i > 0 &&
        item.sequence > group.rows[i - 1].sequence + 1 &&
        h("tr", {}, h("td.muted", { colspan: 6 }, "…")),
      row(
        { "data-state": parts && (blame || "suspect") },
        `#${item.sequence}`,
        [calls(item, key), note],
        ...cells,
      ),
    ];
  });
}

function transfers(group) {
  const line = (one) =>
    row({}, rankButton(String(one.rank), undefined, one.operation), callCode(one));
  return [
    group.transfers.length > 0 && table(["Unfinished on", "Transfer"], group.transfers.map(line)),
    group.more_transfers > 0 &&
      h("p.muted", {}, `And ${plural(group.more_transfers, "more transfer")}.`),
  ];
}

function groupState({ divergence, members: all, active, rows }) {
  if (divergence)
    return tag(blameOf(job.states, all) ?? "suspect", `diverges at #${divergence.sequence}`);
  // A job that moves always has something under way.
  if (active && job.picture.state !== "healthy") return tag("waiting", "unfinished");
  return (
    rows.length > 0 &&
    h("span.muted", {}, `${active ? "now at" : "finished up to"} #${rows.at(-1).sequence}`)
  );
}

function groupSection(group, open, opened) {
  const name = `${group.name} ${group.backend}`;
  const element = h(
    "details.group",
    { open: opened.get(name) ?? open },
    h(
      "summary",
      { "data-key": name, onclick: () => opened.set(name, !element.open) },
      h("strong", {}, group.description || `group ${group.name}`),
      h(
        "span.muted.grow",
        {},
        `${group.description ? `group ${group.name} · ` : ""}${group.backend} · `,
        `${group.members_known ? "members" : "seen on"} ${ranks.hasSeveralWorlds() ? ranks.label(group.members) : ranks.brief(group.members)}`,
      ),
      groupState(group),
    ),
    group.rows.length > 0 &&
      h(
        "div.sequence",
        {},
        table(
          ["Number", "Call", "Finished", "Still in it", "Not entered", "No records"],
          rowsOf(group, name),
        ),
      ),
    transfers(group),
  );
  return element;
}

function groupList(search, opened) {
  if (!job.picture) return empty("No look at the job yet");
  const { groups, count } = job.picture.collectives;
  const found = groups.filter((group) =>
    /^\d+$/.test(search)
      ? ranks.has(group.members, Number(search))
      : `${group.name} ${group.description} ${group.backend}`.toLowerCase().includes(search),
  );
  return [
    found.map((group, i) => groupSection(group, i < GROUPS_OPEN, opened)),
    found.length === 0 &&
      empty(count ? "No group here matches" : "No rank has recorded a collective"),
    count > groups.length &&
      h(
        "p.muted",
        {},
        `These are the ${groups.length} groups nearest to any trouble, of ${number(count)}. A rank's own panel has its groups.`,
      ),
    unansweredList(job.picture.unanswered),
  ];
}

export function collectivesView() {
  const opened = new Map();
  const size = h("span.muted.grow");
  const content = h("div");
  const look = lookControl();
  const search = h("input", {
    type: "search",
    placeholder: "Group or rank",
    "aria-label": "Search the groups",
    oninput: update,
  });
  function update() {
    look.update();
    const { count, active } = job.picture?.collectives ?? {};
    putIfChanged(
      size,
      [count, active],
      () => count > 0 && `${plural(count, "group")}, ${number(active)} with something unfinished`,
    );
    const text = search.value.trim().toLowerCase();
    const inputs = [job.picture?.collectives, job.picture?.unanswered, job.states.culprit, text];
    putIfChanged(content, inputs, () => groupList(text, opened));
  }
  return {
    element: h("div.view", {}, card("Collectives", [size, search, look.element], content)),
    update,
  };
}

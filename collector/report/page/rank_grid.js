// The ranks by host: tiles for a small job, and a map for a large one.
import { card, empty, h, put, putIfChanged } from "#dom.js";
import { number, plural, shortFrame } from "#format.js";
import { job } from "#job.js";
import { rankMap } from "#rank_map.js";
import * as ranks from "#ranks.js";
import { openRank, rankButton } from "#route.js";
import { icon, RANK_STATES, stateOf } from "#states.js";

const MOST_WIDE_TILES = 16;
const MOST_TILES = 256;

// Each host with its ranks, and last the ranks whose host is unknown.
function placeRanks() {
  const placed = new Uint8Array(job.world_size);
  const hosts = job.hosts.map(([name, members]) => {
    const list = [...ranks.each(members)].filter((rank) => rank < job.world_size);
    for (const rank of list) placed[rank] = 1;
    return { name, list };
  });
  const list = [...placed.keys()].filter((rank) => !placed[rank]);
  return [...hosts, { name: "", list }].filter((host) => host.list.length > 0);
}

// In a job that moves, the line of the last look would be a line at random.
function lineOf(rank, state) {
  if (!job.picture || state === "running" || job.picture.state === "healthy") return "";
  const finding = job.picture.findings.find((one) => ranks.has(one.culprits, rank));
  if (finding?.where) return finding.where;
  const { stacks, frames } = job.picture.stacks;
  const path = stacks.find((stack) => ranks.has(stack.ranks, rank))?.path ?? [];
  return path.map((index) => frames[index]).findLast((frame) => frame.own)?.text ?? "";
}

function tile(rank, only) {
  const state = stateOf(job.states, rank);
  const name = ranks.label(String(rank));
  const wide = job.world_size <= MOST_WIDE_TILES;
  const attributes = {
    type: "button",
    class: only && only !== state ? "faded" : null,
    title: wide ? null : `${name}: ${state}`,
    "aria-label": `${name}: ${state}`,
    "data-state": state,
    "data-key": `rank ${rank}`,
    onclick: () => openRank(rank),
  };
  if (!wide) return h("button.tile", attributes, icon(state), String(ranks.own(rank)));
  const line = lineOf(rank, state);
  return h(
    "button.tile.wide",
    attributes,
    h(
      "span.line",
      {},
      h("strong", {}, `rank ${ranks.own(rank)}`),
      h("span.state", {}, icon(state), state),
    ),
    line && h("code", { title: line }, shortFrame(line)),
  );
}

function byWorld(hosts) {
  const pieces = hosts.flatMap(({ name, list }) =>
    [...Map.groupBy(list, ranks.worldOf)].map(([world, its]) => ({
      name: `${world?.name ?? "a new world"} on ${name || "an unknown host"}`,
      list: its,
    })),
  );
  return pieces.sort((a, b) => a.list[0] - b.list[0]);
}

function partButtons() {
  const buttons = ranks.parts().map((part) => rankButton(String(part.first)));
  return buttons.length > 0 && h("p.toolbar", {}, h("span.muted", {}, "No rank:"), buttons);
}

function tiles(hosts, only) {
  const host = ({ name, list }) =>
    h(
      "section.host",
      {},
      h("h3", {}, name || "host unknown"),
      h(
        "div.tiles",
        {},
        list.map((rank) => tile(rank, only)),
      ),
    );
  const shape = job.world_size <= MOST_WIDE_TILES ? "few" : "many";
  return h(`div.hosts.${shape}`, {}, (ranks.hasSeveralWorlds() ? byWorld(hosts) : hosts).map(host));
}

function legend(only, choose) {
  return Object.entries(RANK_STATES).map(([state, [, meaning]]) => {
    const members = job.states[state];
    const attributes = members && {
      type: "button",
      title: `${meaning}: ${ranks.brief(members, 12)}`,
      "aria-pressed": String(only === state),
      "data-state": state,
      "data-key": state,
      onclick: () => choose(only === state ? null : state),
    };
    return (
      members &&
      h("button.tag", attributes, icon(state), `${number(ranks.count(members))} ${state}`)
    );
  });
}

function finder() {
  const input = h("input", {
    type: "search",
    placeholder: "Rank or host",
    "aria-label": "Open a rank or host",
    size: 14,
  });
  input.addEventListener("input", () => input.setCustomValidity(""));
  const onsubmit = (event) => {
    event.preventDefault();
    const text = input.value.trim();
    const host =
      job.hosts.find(([name]) => name === text) ?? job.hosts.find(([name]) => name.includes(text));
    const rank = /^\d+$/.test(text) ? Number(text) : host && ranks.first(host[1]);
    if (rank < job.world_size) return openRank(rank);
    input.setCustomValidity("The job has no such rank or host.");
    input.reportValidity();
  };
  return h("form", { onsubmit }, input);
}

export function ranksCard() {
  const size = h("span.muted");
  const key = h("div.toolbar.grow", {
    role: "group",
    "aria-label": "Ranks by state; choose one to single it out",
  });
  const grid = h("div");
  const parts = h("div");
  const map = rankMap();
  let only = null;
  let placed = {};

  function update() {
    if (!job.states[only]) only = null;
    if (placed.from !== job.hosts || placed.size !== job.world_size) {
      placed = { from: job.hosts, size: job.world_size, hosts: placeRanks() };
      const named = placed.hosts.filter((host) => host.name).length;
      put(
        size,
        job.world_size > 0 && number(job.world_size),
        named > 0 && ` on ${plural(named, "host")}`,
      );
    }
    putIfChanged(key, [job.states, only], () =>
      legend(only, (state) => {
        only = state;
        update();
      }),
    );
    putIfChanged(parts, ranks.parts(), partButtons);
    if (job.world_size > MOST_TILES) {
      putIfChanged(grid, "map", () => map.element);
      map.update(placed.hosts, only);
    } else {
      const inputs = [
        job.states,
        job.hosts,
        only,
        job.picture?.state,
        job.picture?.stacks,
        job.picture?.worlds,
      ];
      putIfChanged(grid, inputs, () =>
        job.world_size ? tiles(placed.hosts, only) : empty("No ranks yet"),
      );
    }
  }
  return { element: card("Ranks", [size, key, finder()], [grid, parts]), update };
}

// A large job's ranks on one canvas, in a block for each host. It is drawn only when a state changes.
import { h, put } from "#dom.js";
import { job } from "#job.js";
import * as ranks from "#ranks.js";
import { openRank } from "#route.js";
import { icon, RANK_STATES, stateOf } from "#states.js";

const MOST_IN_BLOCK = 32;
const BEST_HEIGHT = 400;
const MOST_RINGS = 24;
const MOST_FLAGS = 2;
const TROUBLE = ["culprit", "suspect", "failed", "stopped", "silent", "exited"];

// The top and height of a cell's solid part, so that the common states differ in shape too.
const SOLID = { waiting: [0.5, 0.5], idle: [0.35, 0.3], exited: [0, 0.3], unseen: [0, 0] };

function layOut(hosts, width) {
  const named = hosts.filter((host) => host.name);
  const size = Math.min(
    MOST_IN_BLOCK,
    named.reduce((most, { list }) => Math.max(most, list.length), 0) || 8,
  );
  const blocks = hosts.flatMap(({ name, list }) =>
    Array.from({ length: Math.ceil(list.length / size) }, (_, i) => ({
      name,
      list: list.slice(i * size, (i + 1) * size),
    })),
  );
  const columns = Math.min(size, Math.ceil(Math.sqrt(2 * size)));
  for (let pitch = 22; ; pitch--) {
    const gap = size === 1 ? 0 : Math.ceil(pitch / 2);
    const blockWidth = columns * pitch + gap;
    const blockHeight = Math.ceil(size / columns) * pitch + gap;
    const across = Math.max(1, Math.floor((width + gap) / blockWidth));
    const height = Math.ceil(blocks.length / across) * blockHeight;
    if (height > BEST_HEIGHT && pitch > 2) continue;
    const [x, y, block] = [0, 0, 0].map(() => new Int32Array(job.world_size));
    blocks.forEach(({ list }, b) => {
      list.forEach((rank, i) => {
        x[rank] = (b % across) * blockWidth + (i % columns) * pitch;
        y[rank] = Math.floor(b / across) * blockHeight + Math.floor(i / columns) * pitch;
        block[rank] = b;
      });
    });
    const rankAt = (left, top) => {
      const [column, line] = [Math.floor(left / blockWidth), Math.floor(top / blockHeight)];
      const within = Math.min(columns - 1, Math.floor((left % blockWidth) / pitch));
      const below = Math.min(
        Math.ceil(size / columns) - 1,
        Math.floor((top % blockHeight) / pitch),
      );
      return left >= 0 && column < across
        ? blocks[line * across + column]?.list[below * columns + within]
        : undefined;
    };
    const cell = pitch > 4 ? pitch - 1 : pitch;
    return { hosts, width, height, pitch, cell, x, y, block, blocks, across, rankAt };
  }
}

// Pixel by pixel, which at 100,000 ranks is many times faster than a fillRect for each.
function paint(canvas, { width, height, cell, x, y }, only) {
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (const state of Object.keys(RANK_STATES)) {
    canvas.dataset.state = state;
    const rgb = getComputedStyle(canvas)
      .color.match(/[\d.]+/g)
      .slice(0, 3);
    const [top, solid] = (SOLID[state] ?? [0, 1]).map((share) => Math.round(share * cell));
    const strength = (only && only !== state ? 0.12 : 1) * (TROUBLE.includes(state) ? 255 : 215);
    const lines = Array.from({ length: cell }, (_, line) => {
      const alpha = line >= top && line < top + solid ? strength : 0.45 * strength;
      return new Uint32Array(Uint8Array.of(...rgb, alpha).buffer)[0];
    });
    for (const [first, last] of ranks.ranges(job.states[state])) {
      for (let rank = first; rank <= last; rank++) {
        for (let line = 0; line < cell; line++) {
          const start = (y[rank] + line) * width + x[rank];
          for (let i = 0; i < cell; i++) pixels[start + i] = lines[line];
        }
      }
    }
  }
  Object.assign(canvas, { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

export function rankMap() {
  const canvas = h("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": "Map of ranks. Arrow keys move, and Enter opens a rank.",
  });
  const marks = h("div");
  const cursor = h("div", { "aria-live": "polite" });
  const element = h("div.map", {}, canvas, marks, cursor);
  let layout = {};
  let painted;
  let latest;
  let current = null;

  function mark(rank, withFlag, kind) {
    const state = stateOf(job.states, rank);
    const { x, y, cell, width, blocks, block } = layout;
    const style = { left: `${x[rank] + cell / 2}px`, top: `${y[rank] + cell / 2}px` };
    const host = blocks[block[rank]].name;
    const flag =
      withFlag &&
      h(
        `span.flag.${x[rank] > width / 2 ? "left" : "right"}`,
        {},
        icon(state),
        h("strong", {}, ranks.label(String(rank))),
        state,
        host && ` on ${host}`,
      );
    const onclick = () => openRank(rank);
    return h(`div.mark.${kind}`, { style, "data-state": state, onclick }, flag);
  }

  function point(rank) {
    if (rank === current) return;
    current = rank;
    put(cursor, rank !== null && mark(rank, true, "cursor"));
  }

  function rankUnder(event) {
    const box = canvas.getBoundingClientRect();
    return layout.rankAt(event.clientX - box.left, event.clientY - box.top) ?? null;
  }

  function onKey(event) {
    const { blocks, block, across } = layout;
    const from = current ?? 0;
    const byRows = (rows) => blocks[block[from] + rows * across]?.list[0];
    const moves = {
      ArrowLeft: from - 1,
      ArrowRight: from + 1,
      ArrowUp: byRows(-1),
      ArrowDown: byRows(1),
      Home: 0,
      End: job.world_size - 1,
    };
    if (event.key === "Enter" || event.key === " ") openRank(from);
    else if (!(event.key in moves)) return;
    else if (moves[event.key] >= 0 && moves[event.key] < job.world_size) point(moves[event.key]);
    event.preventDefault();
  }

  // A few ranks among thousands would be lost without a ring.
  function troubled() {
    const few = TROUBLE.filter((state) => ranks.count(job.states[state]) <= MOST_RINGS);
    return few.flatMap((state) => [...ranks.each(job.states[state])]).slice(0, MOST_RINGS);
  }

  function update(hosts, only) {
    latest = [hosts, only];
    const width = element.clientWidth;
    if (width === 0) return;
    if (layout.hosts !== hosts || layout.width !== width) {
      layout = layOut(hosts, width);
      painted = null;
      point(null);
    }
    const inputs = JSON.stringify([job.states, only, getComputedStyle(element).color]);
    if (inputs === painted) return;
    painted = inputs;
    paint(canvas, layout, only);
    const flagged = [];
    const apart = (rank) =>
      flagged.every((other) => Math.abs(layout.y[other] - layout.y[rank]) > 32);
    put(
      marks,
      troubled().map((rank) =>
        mark(rank, flagged.length < MOST_FLAGS && apart(rank) && flagged.push(rank) > 0, "trouble"),
      ),
    );
  }

  canvas.addEventListener("pointermove", (event) => point(rankUnder(event)));
  canvas.addEventListener(
    "click",
    (event) => rankUnder(event) !== null && openRank(rankUnder(event)),
  );
  canvas.addEventListener("focus", () => point(current ?? troubled()[0] ?? 0));
  canvas.addEventListener("keydown", onKey);
  for (const type of ["pointerleave", "blur"]) canvas.addEventListener(type, () => point(null));
  new ResizeObserver(() => requestAnimationFrame(() => latest && update(...latest))).observe(
    element,
  );
  return { element, update };
}

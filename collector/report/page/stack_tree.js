// Stacks as one tree, outermost frame first, which branches where they part ways.
import { empty, h } from "#dom.js";
import { capital } from "#format.js";
import { job } from "#job.js";
import * as ranks from "#ranks.js";
import { rankButton } from "#route.js";
import { blameOf, tag } from "#states.js";

const KEPT_INNERMOST = 3;
const KEPT_AFTER_FORK = 4;

const matches = (frame, search) => `${frame.text} ${frame.file}`.toLowerCase().includes(search);

function highlighted(text, search) {
  const at = search ? text.toLowerCase().indexOf(search) : -1;
  if (at < 0) return text;
  const end = at + search.length;
  return [text.slice(0, at), h("mark", {}, text.slice(at, end)), text.slice(end)];
}

function frameLine(frame, { search, lines }, blame) {
  // A file's name may hold a space, and a function's rarely does.
  const at = frame.text.search(/ [([]/);
  const [name, place] = at < 0 ? [frame.text, ""] : [frame.text.slice(0, at), frame.text.slice(at)];
  const blamed = blame && lines.includes(frame.text);
  return h(
    `div.frame.${frame.own ? "own" : ""}.${blamed ? "blamed" : ""}`,
    { title: frame.file, "data-state": blamed && blame },
    h("span", {}, highlighted(name, search)),
    h("span.muted", {}, highlighted(place, search)),
    frame.native && h("span.badge", {}, "native"),
  );
}

// Runs of libraries' frames are folded, but for where ranks part and what the thread is doing now.
function frameLines(frames, innermost, options, blame, forked) {
  const kept = frames.at(-1)?.native ? 4 * KEPT_INNERMOST : KEPT_INNERMOST;
  const plain = (frame, i) =>
    frame.own ||
    (forked && i < KEPT_AFTER_FORK) ||
    options.lines.includes(frame.text) ||
    (innermost && i >= frames.length - kept) ||
    (options.search && matches(frame, options.search));
  const lines = [];
  for (let start = 0, end = 0; start < frames.length; start = end) {
    for (
      end = start + 1;
      end < frames.length && !plain(frames[start], start) && !plain(frames[end], end);
    )
      end++;
    const run = frames.slice(start, end).map((frame) => frameLine(frame, options, blame));
    const summary = h("summary", {}, `${run.length} library frames`);
    lines.push(run.length > 2 ? h("details.fold", {}, summary, run) : run);
  }
  return lines;
}

function fork(stacks, depth) {
  const branches = new Map();
  for (const stack of stacks) {
    const frame = stack.frames[depth];
    if (!branches.has(frame)) branches.set(frame, []);
    branches.get(frame).push(stack);
  }
  return [...branches.values()];
}

const membersOf = (stacks) => ranks.union(stacks.map((stack) => stack.ranks));

function heading(members, blame, thread) {
  const count = ranks.count(members);
  const share = h(
    "span.share",
    { title: `${count} of ${job.world_size}` },
    h("span", { style: { width: `${(100 * count) / job.world_size}%` } }),
  );
  return h(
    "summary",
    {},
    thread && h("strong", {}, capital(thread)),
    rankButton(members, undefined, thread),
    share,
    ranks.aside(members) && h("span.muted", {}, ranks.aside(members)),
    blame && tag(blame),
  );
}

function branch(stacks, depth, options, thread) {
  let end = depth;
  const { frames } = stacks[0];
  while (end < frames.length && stacks.every((stack) => stack.frames[end] === frames[end])) end++;
  const members = membersOf(stacks);
  const leaf = stacks.every((stack) => stack.frames.length === end);
  const blame = stacks[0].thread ? undefined : blameOf(job.states, members);
  const remarks = leaf && [...new Set(stacks.flatMap((stack) => stack.remarks))];
  const content = [
    frameLines(frames.slice(depth, end), leaf, options, blame, depth > 0),
    leaf && frames.length === 0 && h("div.remark", {}, "no Python code is running"),
    leaf && remarks.length > 0 && h("div.remark", {}, remarks.join("; ")),
    !leaf && branches(fork(stacks, end), end, options),
  ];
  if (options.alone) return h("div.frames", {}, thread && h("h4", {}, capital(thread)), content);
  const marked = leaf && blame;
  return h(
    "details.branch",
    { open: true, "data-state": marked },
    heading(members, marked, thread),
    h("div.frames", {}, content),
  );
}

// The culprit comes first, and then the odd one out.
function branches(groups, depth, options) {
  const order = (members) => (blameOf(job.states, members) ? 0 : ranks.count(members));
  return groups
    .map((stacks) => [order(membersOf(stacks)), stacks])
    .sort((left, right) => left[0] - right[0])
    .map(([, stacks]) => branch(stacks, depth, options));
}

// `search` is part of a frame, or a rank. With `alone`, the stacks are one rank's.
export function stackTree(view, { search = "", native = true, alone = false }) {
  const wanted = search.trim().toLowerCase();
  const rank = /^\d+$/.test(wanted) ? Number(wanted) : null;
  const lines = (job.picture?.findings ?? []).map((finding) => finding.where);
  const options = { search: rank === null ? wanted : "", lines, alone };
  const framesOf = ({ path }) =>
    path.map((i) => view.frames[i]).filter((frame) => native || !frame.native);
  const stacks = view.stacks
    .map((stack) => ({ ...stack, frames: framesOf(stack) }))
    .filter((stack) => rank === null || ranks.has(stack.ranks, rank))
    .filter((stack) => !options.search || stack.frames.some((frame) => matches(frame, wanted)));
  if (stacks.length === 0) return empty(wanted ? "No stack matches" : "No stacks");
  const threads = [...new Set(stacks.map((stack) => stack.thread))];
  const trees = alone
    ? stacks.map((stack) => branch([stack], 0, options, stack.thread))
    : threads.map((thread) =>
        branch(
          stacks.filter((stack) => stack.thread === thread),
          0,
          options,
          thread,
        ),
      );
  return h("div.tree", {}, trees);
}

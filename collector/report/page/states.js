// How each state of a rank or the job is shown: always a shape and a word, beside its colour.
import { h, svg } from "#dom.js";
import * as ranks from "#ranks.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2z";
const SHAPES = {
  alarm: "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5v.01",
  question: `${RING}M6.3 6.5C6.3 4.5 9.7 4.5 9.7 6.5 9.7 7.7 8 7.8 8 9M8 11.2v.01`,
  cross: `${RING}M6 6l4 4M10 6l-4 4`,
  tick: `${RING}M5.5 8.2l1.8 1.8 3.2-3.7`,
  hourglass: "M4 2.5h8M4 13.5h8M5 2.5C5 7 11 9 11 13.5M11 2.5C11 7 5 9 5 13.5",
  clock: `${RING}M8 5v3.2l2 1.3`,
  play: "M5 3.2 12.5 8 5 12.8z",
  pause: "M5.7 3.5v9M10.3 3.5v9",
  square: "M4 4h8v8H4z",
  dots: "M3.5 8h.3M7.85 8h.3M12.2 8h.3",
  barred: `${RING}M3.8 12.2l8.4-8.4`,
  ring: RING,
};

// In the server's order of precedence.
export const RANK_STATES = {
  culprit: ["alarm", "The cause of the finding"],
  suspect: ["question", "The cause may be here; the evidence does not decide"],
  failed: ["cross", "It has crashed or ended with an error"],
  exited: ["square", "Its process has ended"],
  stopped: ["pause", "Its process is stopped by a signal or a debugger"],
  silent: ["barred", "Its host is no longer heard"],
  waiting: ["hourglass", "It waits for the cause, directly or through others"],
  idle: ["dots", "No collective began or ended in the last second"],
  running: ["play", "It makes progress"],
  unseen: ["ring", "Nothing is known of it"],
};

const OTHER_SHAPES = {
  healthy: "tick",
  slow: "clock",
  hung: "alarm",
  unknown: "question",
  ended: "square",
  starting: "dots",
  disconnected: "barred",
};

export const shapeOf = (state) => SHAPES[RANK_STATES[state]?.[0] ?? OTHER_SHAPES[state] ?? "ring"];

export function drawing(path) {
  const attributes = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: path }));
}

export const icon = (state) => drawing(shapeOf(state));

export function tag(state, text = state) {
  return h("span.tag", { "data-state": state }, icon(state), text);
}

export function stateOf(states, rank) {
  return Object.keys(RANK_STATES).find((state) => ranks.has(states[state] ?? "", rank)) ?? "unseen";
}

// "culprit" or "suspect" if that holds for one of `members`.
export function blameOf(states, members) {
  return ["culprit", "suspect"].find((state) => ranks.overlap(states[state] ?? "", members));
}

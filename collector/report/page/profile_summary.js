// A profile's conclusion, and how each class of ranks spent the window.
import { h, row, table } from "#dom.js";
import { bytes, capital, duration, percent, plural, stepTime } from "#format.js";
import * as ranks from "#ranks.js";
import { rankButton } from "#route.js";
import { tag } from "#states.js";
import { prose, unansweredList } from "#verdict.js";

const frameText = (frame) => `${frame.function} (${frame.file.split("/").at(-1)}:${frame.line})`;

function split(parts) {
  const whole = parts.reduce((sum, [, , seconds]) => sum + seconds, 0) || 1;
  const piece = ([state, , seconds]) =>
    h("span", { "data-state": state, style: { width: `${(100 * seconds) / whole}%` } });
  const words = parts.map(([, word, seconds]) => `${percent(seconds / whole)} ${word}`);
  return [h("span.split", {}, parts.map(piece)), h("span.muted", {}, words.join(", "))];
}

function classRow(alike, culprits) {
  const members = ranks.fromList(alike.ranks);
  const { working_seconds, blocked_seconds, waiting_seconds, gpu } = alike;
  const seconds = working_seconds + waiting_seconds;
  const waits = alike.waited_for.filter((wait) => wait.seconds >= 0.05 * seconds).slice(0, 3);
  const wait = (one) => h("div", {}, one.who, h("span.muted", {}, ` for ${duration(one.seconds)}`));
  const difference = (frame) =>
    h(
      "div",
      {},
      h("code", { title: frame.file }, frameText(frame)),
      h("span.muted", {}, ` ${percent(frame.share)} against ${percent(frame.others_share)}`),
    );
  const onGpu =
    gpu &&
    h(
      "div.muted",
      {},
      `GPU: ${percent(gpu.compute_seconds / seconds)} compute, ${percent(gpu.communication_seconds / seconds)} communication, ${percent(gpu.idle_seconds / seconds)} idle`,
    );
  const dash = () => h("span.muted", {}, "–");
  return row(
    {},
    [
      members ? rankButton(members, alike.who) : alike.who,
      " ",
      ranks.overlap(members, culprits) && tag("culprit"),
    ],
    [
      split([
        ["running", "working", working_seconds - blocked_seconds],
        ["idle", "blocked", blocked_seconds],
        ["waiting", "waiting", waiting_seconds],
      ]),
      onGpu,
    ],
    waits.length ? waits.map(wait) : dash(),
    alike.differs_in.length ? alike.differs_in.map(difference) : dash(),
  );
}

function whereTimeGoes({
  step_seconds,
  whole_steps,
  phases,
  exposed_communication,
  lines,
  collectives,
}) {
  const parts = Object.entries(phases ?? {}).filter(([, share]) => share >= 0.005);
  const sentences = [
    step_seconds && `A step takes ${stepTime(step_seconds)}.`,
    parts.length &&
      `${capital(parts.map(([name, share]) => `${name} ${percent(share)}`).join(", "))}.`,
    exposed_communication !== null &&
      `Communication that nothing overlaps takes ${percent(exposed_communication)}.`,
    step_seconds && whole_steps < 3 && "The window held too few steps to judge by.",
  ];
  const line = (one) =>
    row({}, percent(one.share), h("code", { title: one.file }, frameText(one)), one.phase);
  const speed = ({ bus_bytes_per_second: rate, exact }) =>
    rate ? `${exact ? "" : "at least "}${bytes(rate)}/s` : "–";
  const call = (one) => row({}, one.operation, bytes(one.bytes), speed(one));
  return [
    h("p", {}, sentences.filter(Boolean).join(" ")),
    lines.length > 0 && table(["Time", "In", "Phase"], lines.slice(0, 8).map(line)),
    collectives.length > 0 &&
      table(
        ["Collective", `Bytes a ${step_seconds ? "step" : "second"}`, "Bus bandwidth"],
        collectives.slice(0, 6).map(call),
      ),
  ];
}

export function profileSummary({ conclusion, summary }, tools) {
  const listed = (items) => items.map((item) => ({ ...item, ranks: ranks.fromList(item.ranks) }));
  const culprits = ranks.fromList(summary.findings.flatMap((finding) => finding.culprits));
  const where = summary.findings[0]?.where;
  const notes = listed([...summary.cut_short, ...summary.notes]).slice(0, 12);
  const size = `${plural(summary.ranks.length, "rank")} for ${duration(summary.duration_seconds)} at ${summary.rate_hz} Hz: ${plural(summary.samples, "sample")}, ${summary.missed_samples} missed.`;
  return [
    h("p.sentence", {}, prose(conclusion)),
    where &&
      culprits &&
      h(
        "p.place",
        { "data-state": "culprit" },
        tag("culprit"),
        rankButton(culprits),
        h("code.where", { title: where.file }, frameText(where)),
      ),
    summary.classes.length > 0 &&
      table(
        ["Ranks", "Time", "Waited for", "More than the others in"],
        summary.classes.map((alike) => classRow(alike, culprits)),
      ),
    whereTimeGoes(summary.time),
    h("p.muted", {}, size),
    notes.map((note) => h("p.muted", {}, `${note.who}: `, prose(note.reason))),
    unansweredList(listed(summary.unanswered).filter((item) => item.ranks)),
    tools,
  ];
}

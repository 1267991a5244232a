// The time of a step since the job began, above each rank's share of waiting.
import { card, h, putIfChanged } from "#dom.js";
import { clock, date, duration, number, stepTime } from "#format.js";
import { job } from "#job.js";
import { tag } from "#states.js";

const DAY = 86_400;

function plots({ history, slowdown, waiting }) {
  const [from, to] = [history[0].begin, history.at(-1).end];
  const when = (seconds) => (to - from > DAY ? date : clock)(1000 * seconds);
  const across = (begin, end) => ({
    left: `${(100 * (begin - from)) / (to - from)}%`,
    width: `${(100 * (end - begin)) / (to - from)}%`,
  });
  // A first step that compiles must not flatten the rest.
  const times = history.map((span) => span.step_seconds ?? 0);
  const top = 1.1 * Math.max(...times.slice(times.length > 2 ? 1 : 0));
  const bar = ({ begin, end, step_seconds, break_seconds }) => {
    const slow = slowdown && begin >= slowdown.since - 1;
    const rest = break_seconds >= 0.5 ? `, and ${duration(break_seconds)} without steps` : "";
    const title = `${when(begin)}: ${stepTime(step_seconds ?? 0)} a step${rest}`;
    const height = `${Math.min(100, (100 * step_seconds) / top)}%`;
    return h(
      "div",
      { title, style: across(begin, end) },
      h("div", {
        "data-state": slow ? "slow" : "healthy",
        style: { height, flex: end - begin - break_seconds },
      }),
      h("div", { "data-state": "idle", style: { height: "4px", flex: break_seconds } }),
    );
  };
  const strip = ({ who, spans }) => [
    h("span.muted", {}, who),
    h(
      "div.track",
      {},
      spans.map(([begin, end, share]) =>
        h("div", {
          "data-state": "waiting",
          title: `${when(begin)}: ${who} waits for ${share}% of the time`,
          style: { ...across(begin, end), opacity: share / 100 },
        }),
      ),
    ),
  ];
  return h(
    "div.plots",
    { role: "img", "aria-label": `Step time and waiting since ${when(from)}` },
    h("span.muted.axis", {}, h("span", {}, stepTime(top)), h("span", {}, "0")),
    h("div.step-times", {}, history.map(bar)),
    waiting.map(strip),
    h("span"),
    h(
      "div.line.muted",
      {},
      [from, (from + to) / 2, to].map((time) => h("time", {}, when(time))),
    ),
  );
}

export function stepsCard() {
  const latest = h("span.muted.grow");
  const body = h("div");
  const legend = [
    tag("healthy", "step time"),
    tag("idle", "no steps"),
    tag("waiting", "share of waiting"),
  ];
  const element = card("Steps", [latest, legend], body);
  function update() {
    const { steps } = job;
    element.hidden = !steps?.step_seconds;
    if (element.hidden) return;
    latest.textContent = `step ${number(steps.step)}, at ${stepTime(steps.step_seconds)} a step`;
    putIfChanged(body, steps, () => plots(steps));
  }
  return { element, update };
}

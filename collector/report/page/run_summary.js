// The page that --summary saves.
import { card, h } from "#dom.js";
import { percent } from "#format.js";
import { job } from "#job.js";
import { stepsCard } from "#steps.js";

const { whole, start_up, steps, input, waiting, evaluation, checkpoints, stalls, ending } =
  job.seconds;
const parts = {
  "start-up": start_up,
  steps,
  "input, in steps": input,
  "waiting, in steps": waiting,
  evaluation,
  checkpoints,
  stalls,
  ending,
};
const bar = ([name, seconds]) => [
  h("span.muted", {}, `${name} ${percent(seconds / whole)}`),
  h(
    "div.track",
    {},
    h("div", {
      "data-state": name === "steps" ? "healthy" : "idle",
      style: { width: `${(100 * seconds) / whole}%` },
    }),
  ),
];
const history = stepsCard();
history.update();
document.body.prepend(
  h(
    "main",
    {},
    h(
      "div.view",
      {},
      card("Summary", null, h("pre.scroll", {}, job.text)),
      job.steps &&
        card("Where the time went", null, h("div.plots", {}, Object.entries(parts).map(bar))),
      history.element,
    ),
  ),
);

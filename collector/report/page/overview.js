import { card, empty, h, putIfChanged } from "#dom.js";
import { capital, date } from "#format.js";
import { job } from "#job.js";
import { progressCard } from "#progress.js";
import { ranksCard } from "#rank_grid.js";
import { address } from "#server.js";
import { tag } from "#states.js";
import { stepsCard } from "#steps.js";
import { verdictCard } from "#verdict.js";

function incident({ name, folder, time, state, summary }) {
  const link = {
    href: address("incident", { name }),
    target: "_blank",
    title: folder,
    "data-key": name,
  };
  return h(
    "li",
    {},
    h(
      "a",
      link,
      h("span.line", {}, tag(state, capital(state)), h("time.muted", {}, date(1000 * time))),
      h("span", {}, summary),
    ),
  );
}

function incidentsCard() {
  const list = h("div");
  const build = () =>
    job.incidents.length
      ? h("ul.incidents", {}, job.incidents.map(incident))
      : empty("No incidents", "The watchdog saves one when the job hangs or fails.");
  return {
    element: card("Incidents", null, list),
    update: () => putIfChanged(list, job.incidents, build),
  };
}

export function overview() {
  const upper = [verdictCard(), ranksCard(), stepsCard()];
  const lower = job.saved ? [] : [progressCard(), incidentsCard()];
  const elements = (parts) => parts.map((part) => part.element);
  return {
    element: h("div.view", {}, elements(upper), !job.saved && h("div.pair", {}, elements(lower))),
    update() {
      for (const part of [...upper, ...lower]) part.update();
    },
  };
}

// The frame around the views: the bar, the notice of a lost connection, and the rank's panel.
import { collectivesView } from "#collectives.js";
import { h, put, putIfChanged, svg } from "#dom.js";
import { capital, clock, date } from "#format.js";
import { follow, job, onChange } from "#job.js";
import { overview } from "#overview.js";
import { profileView } from "#profile.js";
import { rankPanel } from "#rank_panel.js";
import { route } from "#route.js";
import { address } from "#server.js";
import { stacksView } from "#stacks.js";
import { drawing, icon, shapeOf, tag } from "#states.js";
import { jobState, prose } from "#verdict.js";
import { waitsView } from "#waits.js";

// Each makes { element, update }, and may add onShow.
const VIEWS = {
  overview: ["Overview", overview],
  waits: ["Who waits", waitsView],
  stacks: ["Stacks", stacksView],
  collectives: ["Collectives", collectivesView],
  ...(job.saved ? {} : { profile: ["Profile", profileView] }),
};

const made = {};
const tabs = Object.entries(VIEWS).map(([name, [title]]) => h("a", { href: `#${name}` }, title));
const jobName = h("span.job");
const status = h("span", { role: "status" });
const notice = h("div", { role: "alert" });
const main = h("main");
const save = h("a.button", { href: address("report.html"), download: true }, "Save report");
const panel = rankPanel();
let shown;

function switchTheme() {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
  update();
}

function bar() {
  const logo = drawing(
    "M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM1.5 8H5l1.2-3 1.7 5.5L9 8h5.5",
  );
  const theme = drawing("M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2v12M8 5h4.5M8 8h5.5M8 11h4.5");
  return h(
    "header.bar",
    {},
    h("span.brand", {}, logo, "hangscope"),
    h("nav.tabs", { "aria-label": "Views" }, tabs),
    h(
      "div.bar-end",
      {},
      jobName,
      status,
      save,
      h(
        "button.square",
        { "aria-label": "Switch between light and dark", onclick: switchTheme },
        theme,
      ),
    ),
  );
}

// A tab that is left open tells the state by its title and icon.
function showState(state) {
  putIfChanged(status, state, () => {
    const pill = tag(state, capital(state));
    const colour = { healthy: "#1a9a5c", slow: "#d98a00", hung: "#e0362c", failed: "#e0362c" };
    const path = svg("path", {
      d: shapeOf(state),
      fill: "none",
      stroke: colour[state] ?? "#7a8594",
      "stroke-width": 2,
      "stroke-linecap": "round",
    });
    const image = new XMLSerializer().serializeToString(svg("svg", { viewBox: "0 0 16 16" }, path));
    document.querySelector("link[rel=icon]").href =
      `data:image/svg+xml,${encodeURIComponent(image)}`;
    document.title = `${capital(state)} · hangscope`;
    return pill;
  });
}

function lostConnection() {
  const title = job.heard_ms ? `Disconnected since ${clock(job.heard_ms)}.` : "Not connected.";
  const rest = job.world_size ? "What you see is the last that was known." : "";
  const text = `${capital(job.problem)}. ${rest} The page keeps trying.`;
  return h(
    "p.notice",
    {},
    icon("disconnected"),
    h("span", {}, h("strong", {}, title), " ", prose(text)),
  );
}

function update() {
  const name = Object.hasOwn(VIEWS, route().view) ? route().view : "overview";
  made[name] ??= VIEWS[name][1]();
  if (shown !== name) {
    shown = name;
    put(main, made[name].element);
    for (const tab of tabs) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
    made[name].onShow?.();
  }
  const savedAt = job.time ? `Report of ${date(1000 * job.time)}` : "Saved report";
  putIfChanged(jobName, job.name, () => (job.saved ? savedAt : job.name));
  showState(job.problem ? "disconnected" : jobState());
  putIfChanged(notice, job.problem, () => job.problem && lostConnection());
  save.hidden = job.saved || Boolean(job.problem);
  main.classList.toggle("stale", Boolean(job.problem));
  panel.update(route().rank);
  made[name].update();
}

document.body.prepend(bar(), notice, main, panel.element);
addEventListener("hashchange", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
onChange(update);
update();
if (!job.saved) follow();

// The verdict and its findings, in the terminal's own words.
import { h, put, putIfChanged, row, table } from "#dom.js";
import { ago, capital, duration, plural } from "#format.js";
import { job, lookAgain } from "#job.js";
import * as ranks from "#ranks.js";
import { rankButton } from "#route.js";
import { icon, tag } from "#states.js";

export function jobState() {
  const state = job.picture?.state;
  const ended = job.world_size > 0 && ranks.count(job.states.exited) === job.world_size;
  if (ended && state !== "failed") return "ended";
  return state ?? "starting";
}

function headline(state) {
  if (state === "starting") return job.problem ? "No verdict" : "Looking";
  if (state === "unknown") return job.picture.findings.length ? "Not sure yet" : "Unknown";
  const seconds = Math.max(0, ...(job.picture?.findings ?? []).map((finding) => finding.seconds));
  if (!["hung", "slow"].includes(state) || !seconds) return capital(state);
  return `${capital(state)} for ${duration(seconds + job.picture_age)}`;
}

function sentence(state) {
  if (state === "ended") return "Every rank has exited.";
  if (job.picture) return job.picture.summary || job.picture.findings[0].summary;
  if (job.problem) return "The job cannot be asked.";
  return job.world_size ? "Taking a first look at the job." : "No rank has started yet.";
}

// Commands in the server's sentences stand between backticks.
export function prose(text) {
  return text.split("`").map((piece, i) => (i % 2 ? h("code", {}, piece) : piece));
}

function place(finding) {
  const blame = finding.culprits ? "culprit" : "suspect";
  const members = finding.culprits || finding.suspects;
  return (
    (members || finding.where) &&
    h(
      "p.place",
      { "data-state": members ? blame : "idle" },
      members && [tag(blame), rankButton(members)],
      finding.where && h("code.where", { title: finding.file }, finding.where),
      finding.where && finding.doing && h("span.muted", {}, finding.doing),
    )
  );
}

function findingDetails(finding) {
  const waiting = finding.waiting && [rankButton(finding.waiting, undefined, "waiting")];
  const facts = [
    ["Waiting", waiting],
    [
      "Evidence",
      finding.evidence.length > 0 && finding.evidence.map((line) => h("div", {}, prose(line))),
    ],
    [
      "Source",
      finding.source.length > 0 &&
        finding.source.map(([line, text]) =>
          h("div", {}, h("code", {}, text), " ", h("span.muted", {}, line)),
        ),
    ],
    ["Traceback", finding.traceback[0] && h("pre", {}, finding.traceback.join("\n"))],
    ["Action", finding.action !== "unknown" && `${finding.action} (${finding.domain})`],
    ["Next", finding.next_step && prose(finding.next_step)],
  ];
  return [place(finding), factList(facts)];
}

export function factList(facts) {
  const known = facts.filter(([, value]) => value);
  return h(
    "dl.facts",
    {},
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

export function unansweredList(unanswered) {
  const rows = unanswered.map((item) => row({}, rankButton(item.ranks), prose(item.reason)));
  return rows.length > 0 && table(["No answer from", "Why"], rows);
}

function body(state) {
  const {
    findings = [],
    summary,
    more_findings,
    unanswered = [],
  } = state === "ended" ? {} : (job.picture ?? {});
  const lead = (i) => (i > 0 ? "Also: " : "So far: ");
  return [
    h("p.sentence", {}, prose(sentence(state))),
    findings.map((finding, i) => [
      (i > 0 || summary) && h("p", {}, h("strong", {}, lead(i)), finding.summary),
      findingDetails(finding),
    ]),
    more_findings > 0 && h("p.muted", {}, `And ${plural(more_findings, "more finding")}.`),
    unansweredList(unanswered),
  ];
}

// How old the last look is, and a button for a new one.
export function lookControl() {
  const age = h("span.muted");
  const button = h("button", { type: "button" }, "Look again");
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await lookAgain();
    button.ariaBusy = null;
  });
  const element = h("div.toolbar", {}, age, button);
  const update = () => {
    element.hidden = job.saved || !job.picture || Boolean(job.problem);
    put(age, `Looked ${ago(job.picture_age)}`);
  };
  return { element, update };
}

export function verdictCard() {
  const title = h("h1");
  const details = h("div");
  const look = lookControl();
  const element = h("section.card.verdict", {}, h("header", {}, title, look.element), details);
  const update = () => {
    const state = jobState();
    element.dataset.state = state;
    putIfChanged(title, [state, headline(state)], () => [icon(state), headline(state)]);
    const findings = job.picture?.findings.map(({ seconds, graph, ...shown }) => shown);
    putIfChanged(details, [sentence(state), findings, job.picture?.unanswered], () => body(state));
    look.update();
  };
  return { element, update };
}

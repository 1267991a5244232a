// Who waits for whom. The cause is at the top, and each arrow leads to the ranks that are waited for.
import { card, empty, h, put, putIfChanged, svg } from "#dom.js";
import { capital, plural, shortFrame } from "#format.js";
import { job } from "#job.js";
import * as ranks from "#ranks.js";
import { openRank } from "#route.js";
import { tag } from "#states.js";
import { lookControl } from "#verdict.js";

function hostsOf(members) {
  const names = job.hosts.filter(([, its]) => ranks.overlap(its, members)).map(([name]) => name);
  return names.length > 2 ? plural(names.length, "host") : names.join(", ");
}

function nodeButton(node, nodes, key) {
  const targets = node.waits_for.map((index) => ranks.label(nodes[index].ranks)).join(" and ");
  const size = ranks.aside(node.ranks);
  const attributes = {
    type: "button",
    "data-state": node.role,
    "data-key": key,
    onclick: () => openRank(ranks.first(node.ranks)),
  };
  return h(
    "button.node",
    attributes,
    h("span.line", {}, h("strong", {}, capital(ranks.label(node.ranks))), tag(node.role)),
    h("span.muted", {}, [size, hostsOf(node.ranks)].filter(Boolean).join(" on ")),
    node.where && h("code", { title: node.where }, shortFrame(node.where)),
    node.doing && h("span", {}, node.doing),
    targets && h("span.unseen", {}, `waiting for ${targets}`),
  );
}

// It closes a cycle, from the top row round to the ranks that the cause waits for in its turn.
function arrowBack(from, to) {
  const right = (box) => box.offsetLeft + box.offsetWidth;
  const [x1, y1] = [right(from), from.offsetTop + from.offsetHeight / 2];
  const [x2, y2] = [right(to), to.offsetTop + 16];
  const far = Math.max(x1, x2) + 110;
  return svg(
    "g",
    { class: "back" },
    svg("path", { d: `M${x1} ${y1}C${far} ${y1} ${far} ${y2} ${x2 + 9} ${y2}` }),
    svg("path", { class: "head", d: `M${x2} ${y2}l9 -5v10z` }),
    svg("text", { x: (x1 + x2 + 6 * far) / 8, y: (y1 + y2) / 2 + 4 }, "waits for"),
  );
}

// Arrows between rows rise from a node's top. Those within the top row arch over it, or under it.
function arrow(from, to, place) {
  const middle = (box) => box.offsetLeft + box.offsetWidth / 2;
  const bottom = (box) => box.offsetTop + box.offsetHeight;
  let [x1, y1, x2, y2] = [middle(from), from.offsetTop, middle(to) + place * 28, bottom(to)];
  let [lift1, lift2] = [(y2 - y1) / 2, (y1 - y2) / 2];
  if (from.parentElement === to.parentElement) {
    const side = x1 < middle(to) ? -1 : 1;
    [x1, x2] = [x1 - side * 60, middle(to) + side * 60];
    [y1, y2] = side < 0 ? [from.offsetTop, to.offsetTop] : [bottom(from), bottom(to)];
    lift1 = lift2 = side * 44;
  }
  if (to.offsetTop > bottom(from)) return arrowBack(from, to);
  const back = Math.sign(lift2) * 9;
  const centre = { x: (x1 + x2) / 2, y: (y1 + y2 + back) / 2 + (3 * (lift1 + lift2)) / 8 + 4 };
  return svg(
    "g",
    {},
    svg("path", { d: `M${x1} ${y1}C${x1} ${y1 + lift1} ${x2} ${y2 + lift2} ${x2} ${y2 + back}` }),
    svg("path", { class: "head", d: `M${x2} ${y2}l-5 ${back}h10z` }),
    svg("text", centre, "waits for"),
  );
}

function graph({ graph: nodes }, index) {
  const buttons = nodes.map((node, i) => nodeButton(node, nodes, `node ${index} ${i}`));
  const depths = [...new Set(nodes.map((node) => node.column))];
  const arrows = svg("svg", { "aria-hidden": "true" });
  const rows = depths.map((depth) =>
    h(
      "div.rank-row",
      {},
      buttons.filter((_, i) => nodes[i].column === depth),
    ),
  );
  const cycle = nodes.some(
    (node) => node.column === 0 && node.waits_for.some((i) => nodes[i].column === 0),
  );
  const element = h(`div.graph.${cycle ? "cycle" : ""}`, {}, arrows, rows);
  const arrowsTo = (target, to) => {
    const sources = buttons.filter((_, i) => nodes[i].waits_for.includes(to));
    return sources.map((source, i) => arrow(source, target, i - (sources.length - 1) / 2));
  };
  new ResizeObserver(() => put(arrows, buttons.map(arrowsTo))).observe(element);
  return h("div.scroll", {}, element);
}

function findings() {
  const picture = job.picture;
  if (!picture) return empty("No look at the job yet");
  if (!picture.findings.length)
    return empty("No rank is seen to wait for another", picture.summary);
  return picture.findings.map((finding, i) => [
    h("p.sentence", {}, finding.summary),
    graph(finding, i),
  ]);
}

export function waitsView() {
  const content = h("div");
  const look = lookControl();
  const hint = h("span.muted.grow", {}, "Ranks that wait alike are one box");
  return {
    element: h("div.view", {}, card("Who waits for whom", [hint, look.element], content)),
    update() {
      look.update();
      const drawn = job.picture?.findings.map((finding) => [finding.summary, finding.graph]);
      putIfChanged(content, [drawn, job.picture?.summary, job.hosts.length], findings);
    },
  };
}

// Sets of ranks, written as the server writes them: "0-3,8".
import { number, plural } from "#format.js";

const parsed = new Map();

export function ranges(text) {
  if (!parsed.has(text)) {
    if (parsed.size > 5000) parsed.clear();
    const ends = text ? text.split(",").map((item) => item.split("-").map(Number)) : [];
    parsed.set(
      text,
      ends.map(([first, last]) => [first, last ?? first]),
    );
  }
  return parsed.get(text);
}

export const count = (text) => ranges(text).reduce((sum, [from, to]) => sum + to - from + 1, 0);
export const first = (text) => Number.parseInt(text, 10);
export const has = (text, rank) => ranges(text).some(([from, to]) => from <= rank && rank <= to);

export function* each(text) {
  for (const [from, to] of ranges(text)) for (let rank = from; rank <= to; rank++) yield rank;
}

export function overlap(left, right) {
  const [ours, theirs] = [ranges(left), ranges(right)];
  for (let i = 0, j = 0; i < ours.length && j < theirs.length; ) {
    if (ours[i][1] < theirs[j][0]) i++;
    else if (theirs[j][1] < ours[i][0]) j++;
    else return true;
  }
  return false;
}

function write(unsorted) {
  const joined = [];
  for (const [from, to] of unsorted.sort((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && from <= last[1] + 1) last[1] = Math.max(last[1], to);
    else joined.push([from, to]);
  }
  return joined.map(([from, to]) => (from === to ? from : `${from}-${to}`)).join(",");
}

export const union = (texts) => write(texts.flatMap(ranges));
export const fromList = (list) => write(list.map((rank) => [rank, rank]));

export function brief(text, most = 4) {
  const items = text.split(",", most + 1).map((item) => item.replace("-", "–"));
  return (items.length > most ? [...items.slice(0, most - 1), "…"] : items).join(", ");
}

let worlds = [];
// Numbers run on from one world to the next, and then to the processes that are no rank.
export function nameBy(given) {
  worlds = given ?? [];
}

export const worldOf = (rank) =>
  worlds.find((world) => world.first <= rank && rank < world.first + world.size);
export const hasSeveralWorlds = () => worlds[1]?.role === "rank";
export const parts = () => worlds.filter((world) => world.role !== "rank");
export const own = (rank) => rank - (worldOf(rank)?.first ?? 0);

// Those in that world, as its own ranks.
export function within(text, { first, size }) {
  const clipped = ranges(text).map(([from, to]) => [
    Math.max(from - first, 0),
    Math.min(to - first, size - 1),
  ]);
  return write(clipped.filter(([from, to]) => from <= to));
}

function bareLabel(text) {
  if (count(text) === 1) return `rank ${text}`;
  return ranges(text).length <= 3 ? `ranks ${brief(text)}` : `${number(count(text))} ranks`;
}

// "rank 2", "ranks 0, 3", "2,046 ranks", "rank 1 of generator" or "driver train.py"
export function label(text) {
  const names = worlds.flatMap((world) => {
    const its = within(text, world);
    if (!its) return [];
    if (world.role !== "rank") return `${world.role} ${world.name}`;
    return hasSeveralWorlds() ? `${bareLabel(its)} of ${world.name}` : bareLabel(its);
  });
  if (names.length > 3) return `${number(count(text))} processes`;
  return names.join(" and ") || bareLabel(text);
}

// How many a label lists, or which it counts.
export function aside(text) {
  if (count(text) <= 3 || hasSeveralWorlds()) return "";
  return label(text).startsWith("rank") ? plural(count(text), "rank") : brief(text);
}

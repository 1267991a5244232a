// Numbers and times for people.

export const number = (value) => value.toLocaleString("en-US");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(1000 * seconds))} ms`;
  if (seconds < 600) return `${Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const stepTime = (seconds) =>
  seconds < 1
    ? `${Number((1000 * seconds).toPrecision(3))} ms`
    : `${Number(seconds.toPrecision(3))} s`;

export const ago = (seconds) => (seconds < 1.5 ? "just now" : `${duration(seconds)} ago`);

export function bytes(count) {
  const step = Math.min(4, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${Number((count / 1000 ** step).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][step]}`;
}

export const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");
export const date = (ms) => new Date(ms).toLocaleString("sv-SE");

// "step (/home/me/llm/train.py:34)" without its folders, for where room is short.
export const shortFrame = (text) => text.replace(/ \(\/[^()]*\/(?=[^()/]*\)$)/, " (");

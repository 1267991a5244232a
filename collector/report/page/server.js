// Requests to `hangscope serve`. Paths are relative, so that the page works under any prefix.

export const given = JSON.parse(document.getElementById("data").textContent);

const token = new URLSearchParams(location.search).get("token");

export class Refusal extends Error {}

export function address(path, parameters = {}) {
  const entries = Object.entries({ ...parameters, token }).filter(([, value]) => value);
  return entries.length ? `${path}?${new URLSearchParams(entries)}` : path;
}

export async function request(path, parameters, options) {
  const headers = { "X-Requested-With": "hangscope" };
  const response = await fetch(address(path, parameters), { headers, ...options }).catch(() => {
    throw new Error("the page's server does not answer");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw error ? new Refusal(error) : new Error(`the answer was ${response.status}`);
}

export const ask = async (...question) => (await request(...question)).json();

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

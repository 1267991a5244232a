// All that the views know of the job: fixed in a saved report, and kept up to date otherwise.
import { nameBy } from "#ranks.js";
import { ask, given, Refusal, sleep } from "#server.js";

const MOST_SAMPLES = 7200;

export const job = {
  saved: false,
  name: "",
  world_size: 0,
  states: {},
  hosts: [],
  picture: null,
  picture_age: 0,
  progress_age: 0,
  samples: [],
  steps: null,
  incidents: [],
  problem: "", // why what is shown is not live
  ...given,
};

nameBy(job.picture?.worlds);

const listeners = [];
export const onChange = (listener) => listeners.push(listener);

let rosterId = 0;
let pictureId = 0;
let stepsId = 0;

async function update(parameters) {
  const since = job.samples.at(-1)?.[0];
  const live = await ask("view/live", { since, ...parameters }, { signal: timeout(parameters) });
  if (live.connected && live.roster_id !== rosterId) {
    job.hosts = await ask("view/hosts", { roster_id: live.roster_id }, { signal: timeout() });
    rosterId = live.roster_id;
  }
  if (live.picture_id !== pictureId) {
    job.picture = await ask("view/picture", {}, { signal: timeout() });
    pictureId = live.picture_id;
  }
  if (live.steps_id !== stepsId) {
    job.steps = await ask("view/steps", {}, { signal: timeout() });
    stepsId = live.steps_id;
  }
  nameBy(job.picture?.worlds ?? live.worlds);
  const newer = live.samples.filter(([time]) => time > (job.samples.at(-1)?.[0] ?? 0));
  job.samples = [...job.samples, ...newer].slice(-MOST_SAMPLES);
  const { world_size, states, picture_age, progress_age, time_ms, problem } = live;
  Object.assign(job, { name: live.job, world_size, states, time_ms, problem });
  if (live.connected) Object.assign(job, { picture_age, progress_age, heard_ms: Date.now() });
}

// A tunnel that has died says nothing.
const timeout = (parameters) => AbortSignal.timeout(parameters?.fresh ? 120_000 : 20_000);

async function refresh(parameters, withIncidents) {
  try {
    await update(parameters);
    if (withIncidents) {
      job.incidents = (await ask("api/v1/incidents", {}, { signal: timeout() })).incidents;
    }
  } catch (error) {
    job.problem =
      error instanceof Refusal
        ? error.message
        : `${error.message}: the job may have ended, or the tunnel closed`;
  }
  for (const listener of listeners) listener();
}

export const lookAgain = () => refresh({ fresh: 1 }, true);

export async function follow() {
  for (let round = 0; ; round++) {
    await refresh({}, round % 3 === 0);
    await sleep(job.problem ? 2000 : 1000);
  }
}

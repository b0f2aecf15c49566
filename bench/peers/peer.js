// Runs one workload on npm's redlock, and prints what redlock-bench --json would.
//
// usage: node peer.js 4|5 latency|throughput|contention MILLISECONDS PORT...
'use strict';

const { fork } = require('node:child_process');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const Redis = require('ioredis');

const TTL_MS = 10000;
const IN_FLIGHT = 256;
const PROCESSES = 8;
const [version, workload, durationText, ...ports] = process.argv.slice(2);
const durationMs = Number(durationText);

/** @typedef {(name: string) => Promise<() => Promise<unknown>>} Acquire Resolves to the release. */
/** @typedef {{id: number, askedMs: number, gotMs: number, leftMs: number}} Turn */

/** @returns {number} on a clock that all processes share */
const nowMs = () => Number(process.hrtime.bigint()) / 1e6;

/** @type {(values: number[], percent: number) => number} */
const percentile = (values, percent) =>
  values.sort((a, b) => a - b)[Math.floor(((values.length - 1) * percent) / 100)];

/**
 * Each workload gets the peer's best setting for it.
 * @template T
 * @param {(acquire: Acquire) => Promise<T>} use
 * @returns {Promise<T>}
 */
async function withClient(use) {
  const enableAutoPipelining = workload === 'throughput';
  const nodes = ports.map((port) => new Redis(Number(port), '127.0.0.1', { enableAutoPipelining }));
  await Promise.all(nodes.map((node) => node.ping()));
  const Redlock = version === '4' ? require('redlock4') : require('redlock5').default;
  // A retry comes after 1 to 5 ms. Version 5's own retries keep a split vote's keys and livelock,
  // so it is called anew for each try.
  const contends = workload === 'contention';
  const redlock = new Redlock(nodes, { retryCount: contends && version === '4' ? -1 : 0, retryDelay: 3, retryJitter: 2 });
  /** @type {(name: string) => Promise<any>} */
  const take = (name) => redlock.acquire(version === '4' ? name : [name], TTL_MS);
  /** @type {typeof take} */
  const insist = (name) => take(name).catch(() => sleep(1 + Math.random() * 4).then(() => insist(name)));
  const result = await use(async (name) => {
    const lock = await (contends ? insist(name) : take(name));
    return () => (version === '4' ? lock.unlock() : lock.release());
  });
  // QUIT would overtake what auto-pipelining still holds for the slower nodes.
  await Promise.all(nodes.map((node) => node.dbsize().then(() => node.quit())));
  return result;
}

/**
 * @param {Acquire} acquire
 * @returns {Promise<Record<string, number>>}
 */
async function runCycles(acquire) {
  let cycles = 0;
  let stopping = false;
  /** @type {number[]} */
  let samplesUs = [];
  const slots = Array.from({ length: workload === 'latency' ? 1 : IN_FLIGHT }, async (_, slot) => {
    while (!stopping) {
      const askedMs = workload === 'latency' ? nowMs() : 0;
      const release = await acquire(`bench:${process.pid}:${slot}`);
      if (workload === 'latency') samplesUs.push((nowMs() - askedMs) * 1000);
      await release();
      cycles++;
    }
  });
  // Long enough for the JIT compiler.
  await sleep(Math.min(1000, durationMs));
  console.error('measuring');
  const [startMs, startCpu] = [nowMs(), process.cpuUsage()];
  [cycles, samplesUs] = [0, []];
  await sleep(durationMs);
  const cpu = process.cpuUsage(startCpu);
  const figures = {
    cycles,
    cycles_per_s: (cycles * 1000) / (nowMs() - startMs),
    cpu_us_per_cycle: (cpu.user + cpu.system) / cycles,
  };
  console.error('measured');
  stopping = true;
  await Promise.all(slots);
  if (workload !== 'latency') return figures;
  return { ...figures, acquire_p50_us: percentile(samplesUs, 50), acquire_p99_us: percentile(samplesUs, 99) };
}

/**
 * @param {Acquire} acquire
 * @returns {Promise<void>}
 */
async function contend(acquire) {
  process.send('ready');
  const [endMs] = await once(process, 'message');
  /** @type {Turn[]} */
  const turns = [];
  while (nowMs() < endMs) {
    const askedMs = nowMs();
    const release = await acquire(`bench:${process.ppid}:shared`);
    const gotMs = nowMs();
    await sleep(1);
    turns.push({ id: process.pid, askedMs, gotMs, leftMs: nowMs() });
    await release();
  }
  process.send(turns, () => process.disconnect());
}

/** @returns {Promise<Record<string, number>>} */
async function runContention() {
  const children = Array.from({ length: PROCESSES }, () => fork(__filename, process.argv.slice(2)));
  for (const child of children) child.on('exit', (code) => code === 0 || process.exit(1));
  await Promise.all(children.map((child) => once(child, 'message')));
  console.error('measuring');
  const startMs = nowMs() + Math.min(500, durationMs);
  const endMs = startMs + durationMs;
  const answers = children.map((child) => child.send(endMs) && once(child, 'message'));
  /** @type {Turn[]} */
  const all = (await Promise.all(answers)).flatMap(([turns]) => turns).sort((a, b) => a.gotMs - b.gotMs);
  if (all.some((turn, i) => i > 0 && turn.gotMs < all[i - 1].leftMs)) throw new Error('two holders');
  const turns = all.filter((turn) => turn.gotMs >= startMs && turn.gotMs < endMs);
  const waitsMs = turns.map((turn) => turn.gotMs - turn.askedMs);
  const shares = children.map((child) => turns.filter((turn) => turn.id === child.pid).length);
  return {
    handoffs_per_s: (turns.filter((turn, i) => i > 0 && turn.id !== turns[i - 1].id).length * 1000) / durationMs,
    // With no grant at all, everybody waited for the whole run.
    wait_p50_ms: percentile(waitsMs, 50) ?? durationMs,
    wait_p99_ms: percentile(waitsMs, 99) ?? durationMs,
    smallest_share: Math.min(...shares) / Math.max(...shares, 1),
  };
}

if (process.send) {
  withClient(contend);
} else {
  (workload === 'contention' ? runContention() : withClient(runCycles)).then((figures) =>
    console.log(JSON.stringify({ [workload]: figures })),
  );
}

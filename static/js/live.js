// Keeps each <div id="..." data-live="KEY_PREFIX ..."> current. The prefix * matches every key.
//
// The socket says only which keys changed. Stale regions are then taken from one fresh copy of this page, so the
// server decides what the user may see, and a thousand events cost one fetch. The plain list of requests is sent its
// changed rows as well, and fetches only when it cannot put them in.
(() => {
  const indicator = document.getElementById("connection");
  if (!indicator) return;

  const ACCESS_CHANGED = 4401;
  const SHORTEST_PAUSE_MS = 400;
  // After a quiet time this much pausing is forgiven, so that a lone request is seen to be placed at once.
  const FORGIVEN_MS = 800;
  const LONGEST_RETRY_MS = 10000;
  const PING_MS = 15000;
  const BELL_DELAY_MS = 3000;
  const stale = new Set();
  let revision = Number(document.body.dataset.revision);
  let socket = null;
  let retryMs = 500;
  let retryTimer = 0;
  let refreshing = false;
  let fetching = 0;
  let paidUntil = -Infinity;
  let answered = true;
  let leaving = false;

  const regions = () => [...document.querySelectorAll("[data-live]")];
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

  function showOnline(online) {
    // A screen reader would announce the same word again.
    if (indicator.textContent === (online ? "Live" : "Offline")) return;
    indicator.textContent = online ? "Live" : "Offline";
    indicator.className = `state tone-${online ? "green" : "amber"}`;
    document.getElementById("offline").hidden = online;
  }

  // In a burst the server sends prefixes in place of keys, so either side may be the shorter one.
  function markStale(keys, rows, keysWithoutRows) {
    for (const region of regions()) {
      const watched = region.dataset.live.replace("*", "").split(" ");
      // A copy that is on its way may be older than these rows, and would undo them.
      const left = rows && putRows(region, rows) && !fetching ? keysWithoutRows : keys;
      if (left.some((key) => watched.some((own) => key.startsWith(own) || own.startsWith(key)))) stale.add(region.id);
    }
    if (keys.length) checkBellSoon();
    refresh();
  }

  // False if the region needs a fresh copy all the same.
  function putRows(region, rows) {
    const [body, pageSize] = [region.querySelector("tbody"), Number(region.dataset.pageSize)];
    if (!body || !pageSize) return false;
    const before = Number(region.dataset.total);
    let total = before;
    for (const { sequence, html } of rows.sort((a, b) => a.sequence - b.sequence)) {
      const fresh = Object.assign(document.createElement("template"), { innerHTML: html }).content.firstChild;
      const old = document.getElementById(fresh.id);
      if (old) Idiomorph.morph(old, fresh, { callbacks: keepWhatTheUserDid });
      else if (sequence > Number(region.dataset.rowsAfter)) {
        body.prepend(fresh);
        body.rows[pageSize]?.remove();
        region.dataset.rowsAfter = sequence;
        total += 1;
      }
    }
    if (total !== before) showTotal(region, total, body.rows.length);
    document.dispatchEvent(new Event("live:refreshed"));
    return Math.ceil(total / pageSize) === Math.ceil(before / pageSize);
  }

  function showTotal(region, total, shown) {
    const said = total.toLocaleString("en");
    region.dataset.total = total;
    region.querySelector("[role=status]").textContent = `1–${shown} of ${said}`;
    region.querySelector("[data-matching]")?.replaceChildren(said);
  }

  // Notices are made from events, a moment after them.
  const bell = document.getElementById("bell");
  let bellTimer = 0;
  function checkBellSoon() {
    bellTimer ||= setTimeout(async () => {
      const response = document.hidden ? null : await fetch(bell.dataset.url, { redirect: "error" }).catch(() => null);
      if (response?.ok) Idiomorph.morph(bell, await response.text(), { morphStyle: "innerHTML" });
      bellTimer = 0;
    }, BELL_DELAY_MS);
  }

  const keepWhatTheUserDid = {
    beforeNodeMorphed(old, fresh) {
      if (!(old instanceof Element)) return true;
      if (old.matches("heat-map, time-chart")) {
        old.setAttribute("data-values", fresh.getAttribute("data-values"));
        return false;
      }
      return !old.matches("input, textarea, select, [data-keep]");
    },
    beforeAttributeUpdated: (name) => name !== "open",
  };

  // A delete made from this page announces itself just as the page is being sent elsewhere.
  function reloadUnlessLeaving() {
    if (!leaving && !document.querySelector("form.htmx-request")) location.reload();
  }

  async function fetchAndMorph(ids) {
    const address = location.href;
    const response = await fetch(address, { headers: { "HX-Request": "true" }, cache: "no-store" });
    if (response.headers.has("HX-Redirect")) return location.assign(response.headers.get("HX-Redirect"));
    // The object was deleted, or the user's role changed. The full page says which.
    if (response.status === 403 || response.status === 404) return reloadUnlessLeaving();
    if (response.status >= 500) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (address !== location.href) throw new Error("The filters changed meanwhile");
    for (const id of ids) {
      const [old, next] = [document.getElementById(id), fresh.getElementById(id)];
      if (!old) continue;
      if (!next) return reloadUnlessLeaving();
      Idiomorph.morph(old, next, { callbacks: keepWhatTheUserDid });
      htmx.process(document.getElementById(id));
    }
    document.dispatchEvent(new Event("live:refreshed"));
  }

  async function refresh() {
    if (refreshing) return;
    refreshing = true;
    while (stale.size && !document.hidden && socket?.readyState === WebSocket.OPEN) {
      const ids = [...stale];
      const started = performance.now();
      stale.clear();
      fetching += 1;
      try {
        await fetchAndMorph(ids).finally(() => (fetching -= 1));
      } catch {
        for (const id of ids) stale.add(id);
        await sleep(2000);
      }
      // A busy server is asked less often: this tab takes at most a fifth of one thread.
      const now = performance.now();
      paidUntil = Math.max(paidUntil, now - FORGIVEN_MS) + Math.max(SHORTEST_PAUSE_MS, 4 * (now - started));
      if (paidUntil > now) await sleep(paidUntil - now);
    }
    refreshing = false;
  }

  function connect() {
    clearTimeout(retryTimer);
    if (socket) return;
    const rows = document.querySelector("[data-rows-after]") ? "&rows=requests" : "";
    socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/changes/?after=${revision}${rows}`);
    socket.onopen = () => {
      retryMs = 500;
      answered = true;
      showOnline(true);
      refresh();
    };
    socket.onmessage = ({ data }) => {
      const change = JSON.parse(data);
      revision = change.revision ?? revision;
      answered = true;
      showOnline(!change.stalled);
      markStale(change.keys, change.rows, change.keys_without_rows);
    };
    socket.onclose = ({ code }) => {
      drop();
      // Access may have ended or only changed. Asking, rather than reloading, spares a form that is being filled.
      if (code === ACCESS_CHANGED) fetchAndMorph(regions().map((region) => region.id)).catch(() => markStale([""]));
    };
  }

  function drop() {
    if (socket) {
      socket.onclose = socket.onmessage = socket.onopen = null;
      socket.close();
      socket = null;
    }
    showOnline(false);
    clearTimeout(retryTimer);
    retryTimer = setTimeout(connect, retryMs * (0.5 + Math.random()));
    retryMs = Math.min(retryMs * 2, LONGEST_RETRY_MS);
  }

  // The answer to a search may be older than a change that was shown while it was on its way.
  const askedAt = new WeakMap();
  document.addEventListener("htmx:beforeRequest", ({ detail }) => askedAt.set(detail.xhr, revision));
  document.addEventListener("htmx:afterSettle", ({ detail }) => {
    if (!detail.target.dataset.live || askedAt.get(detail.xhr) === revision) return;
    stale.add(detail.target.id);
    refresh();
  });

  addEventListener("offline", drop);
  addEventListener("online", connect);
  document.addEventListener("visibilitychange", refresh);
  addEventListener("beforeunload", () => (leaving = true));
  // A connection that dies in silence never closes by itself.
  setInterval(() => {
    if (socket?.readyState !== WebSocket.OPEN) return;
    if (!answered) return drop();
    answered = false;
    socket.send("ping");
  }, PING_MS);
  // Charts and ages move with the clock, which sends no event.
  setInterval(() => markStale(["clock"]), 30000);
  connect();
})();

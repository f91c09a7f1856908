// What every page has: menus, theme, keys, the dialog and toasts.
(() => {
  const dialog = document.getElementById("dialog");
  const toasts = document.querySelector(".toasts");

  function toast(text) {
    if ([...toasts.children].some((line) => line.firstElementChild.textContent === text)) return;
    const line = document.getElementById("toast").content.firstElementChild.cloneNode(true);
    line.firstElementChild.textContent = text;
    toasts.append(line);
  }

  function showSidebar(open) {
    document.body.classList.toggle("sidebar-open", open);
    document.querySelector(".open-sidebar")?.setAttribute("aria-expanded", open);
    if (open) document.querySelector(".sidebar a").focus();
  }

  function closeMenus(except) {
    for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu.contains(except);
  }

  function focusFirstProblem(within) {
    const first = (selector) => within.querySelector(selector);
    (first("[aria-invalid=true]") ?? first("[data-review]") ?? first("[autofocus]") ?? first(".inline-form input:not([type=hidden])"))?.focus();
  }

  const commands = {
    theme() {
      localStorage.setItem("theme", document.documentElement.dataset.bsTheme === "dark" ? "light" : "dark");
      dispatchEvent(new Event("storage"));
    },
    sidebar: () => showSidebar(true),
    keys: () => document.getElementById("keys").showModal(),
    close(button) {
      const inline = button.closest(".inline-form");
      if (!inline) return button.closest("dialog").close();
      inline.replaceChildren();
      document.querySelector(`[hx-target="#${inline.id}"]`)?.focus();
    },
    dismiss: (button) => button.parentElement.remove(),
    async copy(button) {
      await navigator.clipboard.writeText(button.dataset.text);
      button.textContent = "Copied";
    },
  };

  document.addEventListener("click", ({ target }) => {
    closeMenus(target);
    if (!target.closest(".sidebar")) showSidebar(false);
    const button = target.closest("[data-do]");
    commands[button?.dataset.do]?.(button);
  });

  // The second half of a double click may land on a button that the first half brought up, such as a review's Save or
  // the next row's Approve.
  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (event.detail < 2 || !(button?.hasAttribute("hx-post") || (button?.type === "submit" && button.form))) return;
    event.preventDefault();
    event.stopPropagation();
  }, true);

  // The server saves a form only once, but a second sending would drop the first answer, which may hold a secret.
  const RESEND_AFTER_MS = 5000;
  let sentAt = -Infinity;
  document.addEventListener("submit", (event) => {
    if (event.defaultPrevented || event.target.method !== "post") return;
    if (performance.now() - sentAt < RESEND_AFTER_MS) event.preventDefault();
    else sentAt = performance.now();
  });

  let previousKey = "";
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      event.target.closest("details.menu")?.querySelector("summary").focus();
      closeMenus(null);
      showSidebar(false);
    }
    const typing = event.target.matches("input:not([type=checkbox]), textarea, select");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const keys = previousKey === "g" ? `g ${event.key}` : event.key;
    previousKey = keys;
    // The last match wins, so a page's own search box comes before the one in the top bar.
    const target = [...document.querySelectorAll("[data-keys]")].findLast((each) => each.dataset.keys === keys);
    if (!target) return;
    event.preventDefault();
    if (target.matches("input")) target.select();
    else target.click();
  });

  document.addEventListener("htmx:afterSettle", ({ detail }) => {
    if (!detail.target.matches("#dialog, .inline-form, #form")) return;
    if (detail.target === dialog && !dialog.open) dialog.showModal();
    focusFirstProblem(document.getElementById(detail.target.id));
  });
  dialog?.addEventListener("close", () => dialog.replaceChildren());

  function reportFailure(text) {
    const slot = (dialog.open ? dialog : document).querySelector("[data-failure]");
    if (slot) slot.textContent = text;
    else toast(text);
  }
  document.addEventListener("htmx:sendError", async ({ detail }) => {
    // A browser refuses to read a file that changed after it was chosen, and reports that as a network error.
    const input = detail.elt.querySelector("input[type=file]");
    const file = input?.files[0];
    const changed = await file?.slice(0, 1).arrayBuffer().then(() => false, () => true);
    if (!changed) return reportFailure("The server could not be reached. Try again.");
    input.value = "";
    document.getElementById("outcome")?.replaceChildren();
    reportFailure(`${file.name} has changed since you chose it. Choose it again.`);
    input.focus();
  });
  document.addEventListener("htmx:beforeRequest", ({ detail }) => detail.elt.querySelector("[data-failure]")?.replaceChildren());
  document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
    const plain = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
    reportFailure(plain ? xhr.responseText : `The server answered ${xhr.status}. Reload the page and try again.`);
  });

  // Not scrollIntoView, which would also move where the first Tab starts.
  const sidebar = document.getElementById("sidebar");
  sidebar.scrollTop = (sidebar.querySelector("[aria-current]")?.offsetTop ?? 0) - sidebar.clientHeight + 80;
  focusFirstProblem(document.querySelector("main"));
  for (const line of document.querySelectorAll(".toast-line.tone-green")) setTimeout(() => line.remove(), 8000);
})();

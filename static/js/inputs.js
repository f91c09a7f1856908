// Row selection in lists, the editor for key-value pairs, and fields that depend on another.
(() => {
  // The ids that were ticked in rows which the present search does not show.
  const earlier = new Set();

  function countPicked(form) {
    const boxes = [...form.querySelectorAll("input[name=picked]")];
    const picked = boxes.filter((box) => box.checked).length;
    const all = form.querySelector("[data-pick-all]");
    const everything = form.querySelector("input[name=everything]");
    all.checked = picked > 0 && picked === boxes.length;
    all.indeterminate = picked > 0 && !all.checked;
    if (everything && !all.checked) everything.checked = false;
    const matching = form.querySelector("[data-matching]")?.textContent;
    form.querySelector("[data-picked-count]").textContent = everything?.checked ? matching : picked + earlier.size;
    const note = form.querySelector("#picked-earlier");
    note.hidden = !earlier.size || Boolean(everything?.checked);
    note.textContent = `Untick the ${earlier.size} not shown`;
  }

  document.addEventListener("change", ({ target }) => {
    if (!target.matches("[data-pick-all], [name=picked], [name=everything]")) return;
    if (target.name !== "picked" && (target.checked || target.name !== "everything")) {
      for (const box of target.form.querySelectorAll("input[name=picked]")) box.checked = target.checked;
    }
    countPicked(target.form);
  });

  function restoreTicks() {
    for (const box of document.querySelectorAll("input[name=picked]")) if (earlier.delete(box.value)) box.checked = true;
    for (const all of document.querySelectorAll("[data-pick-all]")) countPicked(all.form);
  }
  document.addEventListener("live:refreshed", restoreTicks);
  document.addEventListener("htmx:afterSwap", restoreTicks);
  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    if (detail.target.id !== "results" || !detail.shouldSwap) return;
    for (const box of document.querySelectorAll("input[name=picked]:checked")) earlier.add(box.value);
  });
  document.addEventListener("htmx:configRequest", ({ detail }) => {
    if (detail.elt.name !== "bulk" || detail.formData.has("everything")) return;
    for (const id of earlier) detail.formData.append("picked_earlier", id);
  });
  document.addEventListener("click", ({ target }) => {
    if (target.id !== "picked-earlier") return;
    earlier.clear();
    restoreTicks();
  });

  // Keeps blank filters out of the address.
  document.addEventListener("htmx:configRequest", ({ detail }) => {
    if (!detail.elt.matches(".list-tools")) return;
    for (const [name, value] of [...detail.formData]) if (!value) detail.formData.delete(name);
  });

  function showHelp(row) {
    const key = row.querySelector("input");
    const known = [...(key.list?.options ?? [])].find(({ value, dataset }) =>
      "prefix" in dataset ? key.value.startsWith(value) : key.value === value,
    );
    row.querySelector(".form-hint").textContent = known?.dataset.help ?? "";
  }

  document.addEventListener("input", ({ target }) => {
    if (target.matches(".pair input")) showHelp(target.closest(".pair"));
    // A review describes what was typed before it, so an edit calls for a new one. Its seal goes with it.
    const review = target.closest("form")?.querySelector("[data-review]");
    if (review) {
      target.closest("form").querySelector("[type=submit]").textContent = review.dataset.review;
      review.remove();
    }
  });

  document.addEventListener("click", ({ target }) => {
    const editor = target.closest(".pairs");
    const add = editor?.querySelector("[data-add-pair]");
    if (target.closest("[data-add-pair]")) {
      const row = editor.querySelector("template").content.firstElementChild.cloneNode(true);
      add.before(row);
      row.querySelector("input").focus();
    } else if (target.closest("[data-remove-pair]")) {
      target.closest(".pair").remove();
      add.focus();
      editor.dispatchEvent(new Event("input", { bubbles: true }));
    }
  });

  function showFieldsThatApply() {
    for (const field of document.querySelectorAll("[data-when]")) {
      const [name, value] = field.dataset.when.split("=");
      field.hidden = !value.split(" ").includes(field.closest("form").elements[name].value);
    }
  }
  document.addEventListener("change", showFieldsThatApply);

  // data-suggests holds, for each option, the flavor that goes with it. A choice stays while that is the same.
  document.addEventListener("change", ({ target }) => {
    if (!target.dataset.suggests) return;
    const flavors = JSON.parse(target.dataset.suggests);
    const select = target.form.elements.flavor;
    const wanted = flavors[target.value];
    const crossed = wanted !== flavors[target.dataset.was];
    target.dataset.was = target.value;
    if (crossed) select.value = wanted;
  });

  // data-machines lists the flavors that only bare metal can give. A VM of one would wait for ever.
  document.addEventListener("change", ({ target }) => {
    if (!JSON.parse(target.dataset.machines ?? "[]").includes(target.value)) return;
    const { kind } = target.form.elements;
    kind.value = kind.dataset.was = "baremetal";
    showFieldsThatApply();
  });

  // Choosing a custom size opens the section that has its amounts.
  document.addEventListener("change", ({ target }) => {
    if (target.name !== "flavor" || target.value) return;
    target.form?.querySelector("details:has([name^=resources])")?.setAttribute("open", "");
  });

  htmx.onLoad((element) => {
    element.querySelectorAll(".pair:has(input)").forEach(showHelp);
    showFieldsThatApply();
  });
})();

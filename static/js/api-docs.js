const { schema, csrf } = document.getElementById("reference").dataset;

// What stands at `path` in the document, with the schemas that it refers to.
function partOf(whole, path) {
  const schemas = {};
  const follow = (node) => {
    for (const [, name] of JSON.stringify(node ?? null).matchAll(/"#\/components\/schemas\/([^"]+)"/g)) {
      if (!(name in schemas)) follow((schemas[name] = whole.components.schemas[name]));
    }
  };
  const paths = path[0] === "paths" ? { [path[1]]: whole.paths[path[1]] } : {};
  follow(path[0] === "paths" ? paths : `#/${path.slice(0, 3).join("/")}`);
  return { ...whole, paths, components: { ...whole.components, schemas } };
}

// To open one operation of an OpenAPI 3.1 document, Swagger UI parses all of it, and the page freezes for seconds.
const resolveOnlyWhatIsOpened = ({ fn: { resolveSubtree } }) => ({
  fn: { resolveSubtree: (whole, path, options) => resolveSubtree(partOf(whole, path), path, options) },
});

SwaggerUIBundle({
  plugins: [resolveOnlyWhatIsOpened],
  url: schema,
  dom_id: "#reference",
  deepLinking: true,
  docExpansion: "none",
  filter: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
  // With no token given, a call uses the browser's session, which needs the CSRF header.
  requestInterceptor(request) {
    if (!request.headers.Authorization && request.method && request.method !== "GET") request.headers["X-CSRFToken"] = csrf;
    return request;
  },
});

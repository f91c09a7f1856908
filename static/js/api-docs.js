const { schema, csrf } = document.getElementById("reference").dataset;

SwaggerUIBundle({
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

// Swagger UI, with the key that was entered on the main page.

import { keyHeaders } from "./api.js";

SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#swagger-ui",
  validatorUrl: null,
  requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...keyHeaders() } }),
});

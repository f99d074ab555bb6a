// Where /docs starts. With a validator, Swagger UI would send the specification's address to another site.

SwaggerUIBundle({ url: "openapi.json", dom_id: "#docs", deepLinking: true, validatorUrl: null });

// Where /docs starts. With a validator, Swagger UI would send the specification's address to another site.

// For OpenAPI 3.1, Swagger UI draws a file picker for any text that has a media type, such as the JSON of `types`.
const pickersForFilesOnly = () => ({
  afterLoad({ fn }) {
    fn.isFileUploadIntended = fn.isFileUploadIntendedOAS30;
  },
});

SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#docs",
  deepLinking: true,
  validatorUrl: null,
  plugins: [pickersForFilesOnly],
});

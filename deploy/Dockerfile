# Drasi passes a container no arguments, so each service is a target. From the repository's root:
#   docker build -f deploy/Dockerfile --target router -t drasi-agent-router:0.1.0 .
#   docker build -f deploy/Dockerfile --target mcp-reaction -t drasi-mcp-reaction:0.1.0 .
FROM node:22-slim AS bundle
WORKDIR /src
COPY . .
RUN npm ci --ignore-scripts
RUN npm run bundle

FROM node:22-slim AS dependencies
WORKDIR /src
COPY . .
RUN npm ci --ignore-scripts --omit=dev --omit=peer --workspaces=false

FROM node:22-slim AS command
WORKDIR /app
COPY --from=dependencies /src/node_modules node_modules
COPY --from=bundle /src/dist dist
COPY package.json package.json
COPY bin bin
COPY samples samples
RUN ln -s drasi-agent-router.js bin/drasi-agent-router
ENV NODE_ENV=production PATH=/app/bin:$PATH
# A number, since Kubernetes cannot check runAsNonRoot against a name.
USER 1000:1000
ENTRYPOINT ["drasi-agent-router"]

FROM command AS mcp-reaction
# The usual events port, 80, needs root. The provider tells the sidecar of this one.
CMD ["mcp-reaction", "--events-port", "8000"]

FROM command AS router
CMD ["serve", "--port", "8000"]

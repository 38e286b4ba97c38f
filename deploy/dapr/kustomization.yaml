apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - router-pubsub.yaml
  - router-resiliency.yaml
  - mcp-resiliency.yaml
  - agent-pubsub.yaml
  - agent-state.yaml
  - agent-resiliency.yaml
  - agent-configuration.yaml
  - trim-cronjob.yaml
configMapGenerator:
  - name: trim-inboxes
    namespace: applications
    files: [trim-acknowledged.sh]

# The agent's Deployment alone. Apply dapr/ first: a sidecar reads those resources only when it starts.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - agent.yaml

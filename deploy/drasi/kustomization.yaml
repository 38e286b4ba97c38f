# These are Drasi's resources, not Kubernetes': kustomize build . | drasi apply
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - router-provider.yaml
  - mcp-provider.yaml
  - router-reaction.yaml
  - mcp-reaction.yaml
configurations:
  - image-fields.yaml
# A provider must come before its Reaction. An overlay has to repeat this.
sortOptions:
  order: fifo

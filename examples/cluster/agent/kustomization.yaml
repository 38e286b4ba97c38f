apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../deploy
components:
  - ../names
images:
  - name: registry.example.com/checkout-sre
    newName: registry.example.com/shop/buyer
    newTag: "7"

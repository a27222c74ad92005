# The servers, as single/ and replicas/ both have them. Apply one of those, not this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml

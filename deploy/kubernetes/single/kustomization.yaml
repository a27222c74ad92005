# One pod, with its ledger and its monitor on a volume. docs/deploying.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evenhand
resources:
  - ../base
  - ledger.yaml
images:
  - {name: evenhand, newName: registry.example.com/evenhand, newTag: your-version}
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: evenhand
      spec:
        replicas: 1
        # The old pod must let go of the volume before the new one takes it.
        strategy: {type: Recreate}
        template:
          spec:
            volumes:
              - {name: data, emptyDir: null, persistentVolumeClaim: {claimName: evenhand-ledger}}

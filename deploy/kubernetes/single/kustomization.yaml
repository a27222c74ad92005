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
            containers:
              - name: evenhand
                env:
                  # Up to half as much again may wait for the monitor, on the same 20Gi.
                  - {name: EVENHAND_LEDGER_BYTES, value: 12GiB}
            volumes:
              - {name: data, emptyDir: null, persistentVolumeClaim: {claimName: evenhand-ledger}}

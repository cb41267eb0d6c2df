# Merges the shards that job.yaml wrote, once they have all ended.
apiVersion: batch/v1
kind: Job
metadata:
  name: turnload-merge
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: turnload
          image: turnload:0.1.0 # built from Containerfile; put your registry in front
          args:
            - merge
            - /results/$(START_AT)
            - --out=/results/$(START_AT)/merged
          envFrom:
            - configMapRef:
                name: turnload
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: turnload-results

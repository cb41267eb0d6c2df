# Plays one run as three shards. It needs a ConfigMap named turnload with ENDPOINT
# and START_AT, and a ReadWriteMany claim named turnload-results.
apiVersion: batch/v1
kind: Job
metadata:
  name: turnload
spec:
  completionMode: Indexed
  # All shards run at once: keep these two equal to the N of --shard=auto/N.
  completions: 3
  parallelism: 3
  # A shard that fails is not started again, and does not stop the others.
  backoffLimitPerIndex: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: turnload
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: turnload
      containers:
        - name: turnload
          image: turnload:0.1.0 # built from Containerfile; put your registry in front
          args:
            - srr
            - --rate=6
            - --duration=10m
            - --warm-start
            - --endpoint=$(ENDPOINT)
            - --shard=auto/3
            - --start-at=$(START_AT)
            - --out=/results/$(START_AT)/shard-{shard}
          envFrom:
            - configMapRef:
                name: turnload
            - secretRef: # TURNLOAD_API_KEY, if the server wants one
                name: turnload
                optional: true
          resources:
            # No CPU limit: throttling would show as the server's latency.
            requests:
              cpu: "4"
              memory: 2Gi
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

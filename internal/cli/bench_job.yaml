# The log of the pod with index 0 ends with the whole run's result.
# Before you apply this, store the broker's URL under the key "url" of the Secret named below.
{{- if .Workload}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{.Name}}
data:
  workload.yaml: {{quote .Workload}}
---
{{- end}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{.Name}}
spec:
  completionMode: Indexed
  completions: {{.Shards}}
  parallelism: {{.Shards}}
  # A shard cannot join a run again, and its failure must not end the others before they report.
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              batch.kubernetes.io/job-name: {{.Name}}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: harrier
          image: {{quote .Image}}
          command: [harrier]
          args:
          {{- range .Args}}
            - {{quote .}}
          {{- end}}
          env:
            - name: HARRIER_URL
              valueFrom:
                secretKeyRef:
                  name: {{quote .Secret}}
                  key: url
          # No CPU limit: throttling would show as the broker's latency.
          resources:
            requests:
              cpu: "1"
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- if .Workload}}
          volumeMounts:
            - name: workload
              mountPath: /workload
      volumes:
        - name: workload
          configMap:
            name: {{.Name}}
          {{- end}}

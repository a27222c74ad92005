"""The sequential tests that turn one model version's predictions and labels into alerts.

All of it is NumPy over arrays, with no I/O and no clock. docs/method.md explains the statistics.

    ModelMonitor                     takes rows and labels; gives alerts, a status and a state
    └ DetectorSuite                  passes them to each detector, in order
      ├ SubjectSampler               first thins the rows of each subject
      ├ OverallStreamDetector        all predictions: ModelDegraded, ClassMixDrift and the next two
      ├ StreamDetector, per group    PredictionCollapse, InputsUnusable
      ├ AccuracyDetector             all labels: AccuracyDropped, ClassRecallLow
      └ GroupGapDetector             labels by group: GroupErrorGap

Every detector works in the same three steps.

1. A `ScanSchedule` says which trailing windows are due for a test (`ScanWindows`), and how much of
   the false-alarm budget each may spend.
2. A test sums each window, from `PrefixSums` for predictions or from the `LabelHistory` for labels,
   and compares it with the `ReferenceStatistics` or with other traffic. Its `ScanResult` has a
   *strength* for each window: the test statistic over its critical value, so 1 is significant.
   `proportions.exceeds` tests a share, and `LabelShiftFit` the outputs as a whole.
3. An `AlertTracker` turns those strengths into an alert that goes on and off.

To add an alert, write such a test as a method of the detector that has its data, and run it through
a tracker there. `StreamDetector._test_unusable` is the shortest example. An alert on labels also
needs a line in `alert_states._coverage`, which says when it has enough evidence.
"""

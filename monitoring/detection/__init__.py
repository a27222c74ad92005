"""The sequential tests that turn one model version's predictions and labels into alerts.

All of it is NumPy over arrays, with no I/O and no clock. docs/method.md explains the statistics.

    ModelMonitor                     takes rows and labels; gives alerts, a status and a state
    └ DetectorSuite                  passes them to each detector, in order
      ├ SubjectSampler, RepeatFilter first thin the rows of each subject, and repeats of one input
      ├ CoverageTracker              the rows that are left out: MonitoringIncomplete
      ├ OverallStreamDetector        all predictions: ModelDegraded, OutputDrift, ClassMixDrift
      ├ GroupStreamDetector          predictions by group: GroupDrift, ClassMixDrift, silences
      │                              (both are a StreamDetector: PredictionCollapse, InputsUnusable)
      ├ SelectionRateDetector        predictions across groups: SelectionRateGap
      ├ AccuracyDetector             all labels: AccuracyDropped, ClassRecallLow
      └ GroupGapDetector             labels across groups: GroupErrorGap
                                     (with SelectionRateDetector, it is a GroupComparison)

Every detector works in the same three steps.

1. A `ScanSchedule` says which trailing windows are due for a test (`ScanWindows`), and how much of
   the false-alarm budget each may spend.
2. A test sums each window, from `PrefixSums` or from the rows in a `RowHistory`,
   and compares it with the `ReferenceStatistics`, the stream's `SettledPast` or other traffic. Its
   `ScanResult` has a *strength* for each window: the test statistic over its critical value, so 1
   is significant. `proportions.exceeds` tests a share, and `OutputChangeTest` the outputs as a
   whole, with `LabelShiftFit` for whether they changed and `LossModel` for the cost.
3. An `AlertTracker` turns those strengths into an alert that goes on and off.

To add an alert, write such a test as a method of the detector that has its data, and run it through
a tracker there. `StreamDetector._test_unusable` is the shortest example. It also needs a line in
`alert_states.py`, which says when it has enough evidence.
"""

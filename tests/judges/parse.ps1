# Reads a JSON object of scripts by name. Prints each one's syntax errors and the words of its commands, and runs none.
$ErrorActionPreference = 'Stop'
[Console]::InputEncoding = [Text.Encoding]::UTF8
$verdicts = @{}
foreach ($script in ([Console]::In.ReadToEnd() | ConvertFrom-Json -AsHashtable).GetEnumerator()) {
  $tokens = $errors = $null
  $tree = [Management.Automation.Language.Parser]::ParseInput($script.Value, [ref]$tokens, [ref]$errors)
  $commands = $tree.FindAll({ $args[0] -is [Management.Automation.Language.CommandAst] }, $true)
  # Nodes have Windows PowerShell 5.1, which lacks these operators.
  $newer = 'AndAnd', 'OrOr', 'QuestionMark', 'QuestionQuestion', 'QuestionQuestionEquals', 'QuestionDot', 'QuestionLBracket'
  $verdicts[$script.Key] = @{
    errors = @($errors.Message | Where-Object { $_ }) +
      @($tokens | Where-Object { "$($_.Kind)" -in $newer } | ForEach-Object { "5.1 has no $($_.Text)" })
    commands = @($commands | ForEach-Object {
      , @($_.CommandElements | ForEach-Object { if ($_.Value -is [string]) { $_.Value } else { $_.Extent.Text } })
    })
  }
}
$verdicts | ConvertTo-Json -Depth 5 -Compress -EscapeHandling EscapeNonAscii

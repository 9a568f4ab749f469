<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="{{ report.plan }}" tests="{{ total.tests }}" failures="{{ total.failures }}" errors="{{ total.errors }}" time="{{ self::seconds(report.run.duration_ms) }}">
{%- for suite in suites %}
  {%- let counts = Counts::of(suite.cases.iter()) %}
  <testsuite name="{{ suite.name }}" tests="{{ counts.tests }}" failures="{{ counts.failures }}" errors="{{ counts.errors }}" skipped="{{ counts.skipped }}" time="{{ self::seconds(suite.duration_ms) }}" timestamp="{{ report.run.started.strftime("%Y-%m-%dT%H:%M:%S") }}">
    {%- if !suite.properties.is_empty() %}
    <properties>
      {%- for (name, value) in suite.properties %}
      <property name="{{ name }}" value="{{ value }}"/>
      {%- endfor %}
    </properties>
    {%- endif %}
    {%- for case in suite.cases %}
    <testcase classname="{{ suite.name }}" name="{{ case.name }}" time="{{ self::seconds(case.duration_ms) }}"{% if let Some(file) = case.file %} file="{{ file }}"{% endif %}>
      {%- if let Some(problem) = case.problem %}
      <{{ problem.element }} type="{{ problem.kind }}" message="{{ problem.message }}">{{ problem.details }}</{{ problem.element }}>
      {%- endif %}
      {%- if !case.output.is_empty() %}
      <system-out>{{ case.output }}</system-out>
      {%- endif %}
    </testcase>
    {%- endfor %}
  </testsuite>
{%- endfor %}
</testsuites>

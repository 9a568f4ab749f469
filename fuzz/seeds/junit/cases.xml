<?xml version="1.0" encoding="utf-8"?>
<testsuites><testsuite name="s" tests="4" failures="1" errors="1" skipped="1">
<testcase classname="c" name="a&amp;&#65;"><properties><property name="severity" value="high"/></properties></testcase>
<testcase name="b"><failure message="m"><![CDATA[why]]></failure><system-out>o</system-out></testcase>
<testcase name="c"><error/></testcase><testcase name="d"><skipped message="m"/></testcase>
</testsuite></testsuites>

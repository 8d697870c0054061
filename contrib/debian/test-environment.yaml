# Heat's test base class needs these two types to be mapped to templates.
# heat-common maps them, but in /etc/heat, which a build's user cannot read.
resource_registry:
  AWS::CloudWatch::Alarm: file:///etc/heat/templates/AWS_CloudWatch_Alarm.yaml
  AWS::RDS::DBInstance: file:///etc/heat/templates/AWS_RDS_DBInstance.yaml

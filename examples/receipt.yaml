type: object
properties:
  company: {type: string, description: The company's registered name.}
  date: {type: string, x-verbatim: true, description: "The date, without the time."}
  address: {type: string, description: "The company's whole address, without a phone number."}
  total: {type: string, x-verbatim: true, description: "The amount to pay, after tax and rounding."}
required: [company, date, address, total]
additionalProperties: false
